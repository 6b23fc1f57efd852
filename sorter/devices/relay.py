"""The link to a plain I/O module: switches its coils on time, and reads its counter and inputs."""

import math
from collections.abc import Callable

from sorter.config.devices import RelayConfig
from sorter.config.station import StationConfig
from sorter.control.gates import Output, Pulse, Reading
from sorter.control.messages import Sensors, Status, Stop
from sorter.control.relay import STOP_S
from sorter.devices.modbus import Bus
from sorter.devices.plc import IDLE_POLL_S, Link, PlcLink, timed_read
from sorter.errors import DeviceError, InUseError, NoFailsafeError

TRIAL_PULSE_MS = 100
LATEST_S = 0.03  # a gate that cannot start within this of its time stays home
RENEW_S = 0.1  # before a timed pulse runs out
COIL_REQUEST_BYTES, PULSE_EXCHANGE_BYTES = 10, 19
SLOW_READ_S = 0.006  # a count that took this much longer than the quickest has too vague a time
REPROVE_AFTER_S = 1.0  # of silence: the module may have restarted with other settings
GUARD_S, LISTEN_S, LISTEN_BYTES = (
    0.06,
    0.15,
    300,
)  # how often the spare coil is looked at, and how long a newcomer waits


def link_for(config: StationConfig, bus: Bus, clock: Callable[[], float]) -> Link:
    lanes = max((gate.lane for gate in config.gates), default=0)
    return RelayLink(bus, config, config.relay, clock) if config.relay else PlcLink(bus, config.plc, clock, lanes)


class RelayLink:
    """No gate is driven until the spare coil has been seen to drop by itself while the PC kept silent.

    A running station switches the spare coil off whenever it finds it on. That tells a newcomer that it is not alone.
    """

    def __init__(self, bus: Bus, config: StationConfig, relay: RelayConfig, clock: Callable[[], float]) -> None:
        self._bus, self._relay, self._clock = bus, relay, clock
        self._lanes = [gate.lane for gate in config.gates]
        self._high_word_first = config.plc.word_order == "high-first"
        # A coil switches once the request's last byte is in.
        self._lead_s = bus.byte_s * (COIL_REQUEST_BYTES + PULSE_EXCHANGE_BYTES * (relay.pulse_address is not None))
        self._is_proven = False
        self._listen_until_s: float | None = None
        self._silent_until_s: float | None = None
        self._guarded_s = self._heard_s = -math.inf
        self._on: dict[int, Pulse] = {}  # by lane, as the module was told
        self._driven = self._stop_count = 0
        self._was_stopped = self._stops_belt = False
        self._read_s, self._took_s, self._quickest_s = -math.inf, 0.0, math.inf

    def wait_s(self, output: Output) -> float:
        if self._silent_until_s is not None:
            return max(0, self._silent_until_s - self._clock())
        return max(0, min(IDLE_POLL_S, self._next_edge_s(output) - self._clock()))

    def step(self, output: Output) -> Reading | None:
        try:
            if not self._is_proven:
                self._prove()
                return None
            self._switch(output)
            if self._next_edge_s(output) - self._clock() < self._took_s:
                return None  # a read would be in the way
            return self._read()
        except DeviceError:
            self._listen_until_s = self._silent_until_s = None
            self._is_proven &= self._clock() - self._read_s < REPROVE_AFTER_S
            raise

    def _prove(self) -> None:
        spare, now_s = self._relay.spare_coil, self._clock()
        limit_ms = self._relay.watchdog_ms or TRIAL_PULSE_MS
        listen_s = LISTEN_S + LISTEN_BYTES * self._bus.byte_s
        if self._listen_until_s is None:
            self._try_spare(4 * listen_s)
            self._listen_until_s = self._clock() + listen_s
        elif self._silent_until_s is None and now_s < self._listen_until_s:
            is_on = self._bus.read_coils(spare, 1)[0]
            if not is_on and self._clock() - self._heard_s < limit_ms / 1000:  # or this PC has stalled
                raise InUseError(f"It switches off the spare coil, {spare}.")
            self._heard_s, self._listen_until_s = self._clock(), self._listen_until_s if is_on else None
        elif self._silent_until_s is None:
            self._try_spare(limit_ms / 1000)
            self._silent_until_s = self._clock() + 1.2 * limit_ms / 1000 + 0.02
        elif now_s >= self._silent_until_s:
            self._listen_until_s = self._silent_until_s = None
            if self._bus.read_coils(spare, 1) != [False]:
                self._set(spare, None)
                raise NoFailsafeError(f"The spare coil, {spare}, was still on after {limit_ms} ms of silence.")
            self._is_proven, self._on, self._read_s = True, {}, now_s

    def _try_spare(self, for_s: float) -> None:
        spare = self._relay.spare_coil
        for is_on in (False, True):
            self._set(spare, for_s if is_on else None)
            if self._bus.read_coils(spare, 1) != [is_on]:
                raise NoFailsafeError(f"The spare coil, {spare}, does not follow what is written to it.")
        self._heard_s = self._clock()

    def _next_edge_s(self, output: Output) -> float:
        soon_s = self._clock() + self._lead_s
        edges_s = [
            pulse.off_s if pulse.lane in self._on else pulse.on_s
            for pulse in output.pulses
            if pulse.lane in self._on or soon_s < min(pulse.on_s + LATEST_S, pulse.off_s)
        ]
        return min(edges_s, default=math.inf) - self._lead_s

    def _switch(self, output: Output) -> None:
        if self._relay.stop_coil is not None and output.stops_belt != self._stops_belt:
            self._set(self._relay.stop_coil, STOP_S if output.stops_belt else None)
            self._stops_belt = output.stops_belt
        now_s = self._clock() + self._lead_s + 1e-6
        wanted = {pulse.lane: pulse for pulse in output.pulses if pulse.on_s <= now_s < pulse.off_s}
        for lane in [lane for lane, told in self._on.items() if lane not in wanted or wanted[lane].on_s != told.on_s]:
            self._set(self._relay.first_coil + lane - 1, None)
            del self._on[lane]
        for lane, pulse in wanted.items():
            told = self._on.get(lane)
            runs_out = (
                told
                and self._relay.pulse_address is not None
                and told.off_s < min(now_s + RENEW_S, pulse.off_s - 0.003)
            )
            if runs_out or (told is None and now_s < pulse.on_s + LATEST_S):
                self._on[lane] = pulse  # first, so that it is switched off even if only the reply gets lost
                self._set(self._relay.first_coil + lane - 1, pulse.off_s - now_s)
                self._driven |= 1 << lane - 1

    def _set(self, coil: int, for_s: float | None) -> None:
        if for_s is not None and self._relay.pulse_address is not None:
            register = self._relay.pulse_address + coil - self._relay.first_coil
            self._bus.write_registers(register, [math.ceil(for_s * 1000)])
        self._bus.write_coils(coil, [for_s is not None])

    def _read(self) -> Reading | None:
        relay, began_s, lanes_full, encoder = self._relay, self._clock(), 0, None
        is_stopped = relay.running_input is not None and not self._bus.read_inputs(relay.running_input, 1)[0]
        self._stop_count += is_stopped and not self._was_stopped
        self._was_stopped = is_stopped
        if relay.lane_full_input is not None:
            inputs = self._bus.read_inputs(relay.lane_full_input, max(self._lanes))
            lanes_full = sum(is_full << bit for bit, is_full in enumerate(inputs))
        is_blocked = relay.end_eye_input is not None and self._bus.read_inputs(relay.end_eye_input, 1)[0]
        if relay.counter_address is None or began_s - self._guarded_s > GUARD_S:  # this also feeds a watchdog
            self._guarded_s = began_s
            if self._bus.read_coils(relay.spare_coil, 1)[0]:
                self._set(relay.spare_coil, None)
        asked_s = self._clock()
        if relay.counter_address is not None:
            high, low = self._bus.read_registers(relay.counter_address, 2)[:: 1 if self._high_word_first else -1]
            encoder = high << 16 | low
        self._read_s = self._clock()
        self._took_s += 0.2 * (min(self._read_s - began_s, 0.1) - self._took_s)
        received_s, round_trip_s, _ = timed_read(asked_s, self._read_s, 4, self._bus.byte_s)
        self._quickest_s = min(self._quickest_s + 1e-4, round_trip_s)
        if round_trip_s > self._quickest_s + SLOW_READ_S:
            return None
        status = Status(
            clock_ms=round(1000 * (received_s - round_trip_s / 2)) % 2**16,
            encoder=encoder,
            stop_bits=Stop.EMERGENCY_STOP * is_stopped,
            stop_count=self._stop_count,
            lanes_full=lanes_full,
            lanes_driven=self._driven,
            sensors=Sensors.STATED | Sensors.END_EYE * (relay.end_eye_input is not None),
            end_eye_blocked=is_blocked,
        )
        self._driven = sum(1 << lane - 1 for lane in self._on)  # again, in case the core drops this reading
        return Reading(status, received_s, round_trip_s, self._took_s)
