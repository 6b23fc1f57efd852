"""What the PLC's status, its silence and the link's errors amount to."""

from collections.abc import Iterable
from typing import NamedTuple

from sorter.control.gates import Reading
from sorter.control.messages import Status, Stop
from sorter.errors import DeviceError, InUseError, NoFailsafeError, SorterError, WrongMapError
from sorter.faults import SILENCE_S, Fault

STOP_FAULTS = {Stop.JAM: Fault.JAM, Stop.GATE_STUCK: Fault.GATE_STUCK, Stop.ENCODER: Fault.ENCODER}
LINK_FAULTS: dict[type, Fault] = {
    WrongMapError: Fault.WRONG_MAP,
    NoFailsafeError: Fault.NO_FAILSAFE,
    InUseError: Fault.PLC_IN_USE,
}


def link_fault(error: SorterError) -> Fault:
    return LINK_FAULTS.get(type(error), Fault.NO_PLC)


def named_lanes(lanes: Iterable[int]) -> str:
    return ", ".join(f"lane {lane}" for lane in lanes)


def stop_faults(status: Status) -> dict[Fault, str]:
    where = f"lane {status.stop_lane}" if status.stop_lane else ""
    faults = {fault: where for stop, fault in STOP_FAULTS.items() if stop & status.stop_bits}
    others = [str(stop.name) for stop in Stop if stop & status.stop_bits and stop not in STOP_FAULTS]
    if others or not faults:
        faults[Fault.LINE_STOPPED] = ", ".join(others).lower().replace("_", " ")
    return faults


class News(NamedTuple):
    has_restarted: bool
    has_stopped: bool  # now, or since the last reading


class PlcMonitor:
    def __init__(self, now_s: float) -> None:
        self.status: Status | None = None
        self.status_at_s = self._heard_at_s = now_s  # the second is when it last showed that it hears us
        self.exchange_s = 0.0  # one request and its reply, on average
        self.link_error: DeviceError | None = None
        self.was_connected = False
        self._own_stops: dict[Fault, tuple[str, float]] = {}  # with its detail, and when

    @property
    def is_stopped(self) -> bool:
        return bool(self._own_stops or (self.status and self.status.stop_bits))

    @property
    def lanes_full(self) -> tuple[int, ...]:
        bits = self.status.lanes_full if self.status else 0
        return tuple(bit + 1 for bit in range(bits.bit_length()) if bits >> bit & 1)

    def hear(self, reading: Reading, is_open: bool) -> News | None:
        """None for the same scan again, an earlier one, or a PLC whose program has stopped."""
        before, status = self.status, reading.status
        if before and status.session == before.session and (before.clock_ms - status.clock_ms) % 2**16 < 1000:
            return None
        if (is_open and not status.heartbeat_lost) or reading.received_s - self.status_at_s > SILENCE_S:
            self._heard_at_s = reading.received_s
        self.status, self.status_at_s, self.link_error = status, reading.received_s, None
        self.exchange_s += 0.1 * (reading.took_s - self.exchange_s)
        self.was_connected |= is_open
        before = before or status
        return News(
            has_restarted=is_open and status.session != before.session,
            has_stopped=bool(status.stop_bits) or status.stop_count != before.stop_count,
        )

    def note_stop(self, fault: Fault, detail: str, now_s: float) -> None:
        """A cause that the station found. It is a fault while the line stands, and for a moment if it cannot."""
        self._own_stops[fault] = (detail, now_s)

    def faults(self, now_s: float) -> dict[Fault, str]:
        if self._own_stops and not (self.status and self.status.stop_bits):
            self._own_stops = {fault: stop for fault, stop in self._own_stops.items() if now_s - stop[1] < SILENCE_S}
        faults = {fault: detail for fault, (detail, _) in self._own_stops.items()}
        if self.link_error and link_fault(self.link_error) is not Fault.NO_PLC:
            faults[link_fault(self.link_error)] = str(self.link_error)
        elif now_s - self.status_at_s > SILENCE_S:
            faults[Fault.NO_PLC] = str(self.link_error or "")
        elif self.status_at_s - self._heard_at_s > 2 * SILENCE_S:
            if self.status and self.status.has_live_session:
                faults[Fault.PLC_IN_USE] = ""
            else:
                faults[Fault.WRONG_MAP] = (
                    "It can be read, but does not take the command block. Check that block's checksum."
                )
        elif self.status:
            told = stop_faults(self.status) if self.status.stop_bits else {}
            for own, known_as in ((Fault.END_EYE, Fault.JAM), (Fault.CAMERA_DELAY, Fault.ENCODER)):
                if own in faults:  # the PLC has no stop bit for it
                    told.pop(known_as, None)
            faults |= {fault: faults.get(fault) or detail for fault, detail in told.items()}
            faults |= {Fault.MAINTENANCE: ""} if self.status.has_key else {}
            faults |= {Fault.LANE_FULL: named_lanes(self.lanes_full)} if self.status.lanes_full else {}
        return faults
