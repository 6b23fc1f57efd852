"""The test-fire: moves each gate once, and times its way home by its home switch."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence

from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.marks import require
from sorter.calibration.probe import TIMEOUT_S, PlcProbe, probing_plc
from sorter.config.station import GateConfig, StationConfig
from sorter.control.gates import Output, Reading, Report
from sorter.control.handshake import Handshake
from sorter.control.limits import SLOW_WARNING
from sorter.control.messages import Command, Kind, Result
from sorter.errors import BadInputError, SorterError
from sorter.faults import FAULTS, Fault

SPARE_MS = 1000  # beyond the entered return time, so that a slow gate is timed and not taken for a stuck one
QUICKEST_STROKE = 0.5  # of the return time: few gates move out in less


def fire_gates(config: StationConfig, gates: Sequence[GateConfig], tell: Callable[[str], object]) -> Measurement:
    if config.relay:
        raise BadInputError("An I/O module has no maintenance key, so it gets no test-fire. Try its coils by hand.")
    with probing_plc(config) as probe:
        if not probe.last.status.has_key or probe.last.status.stop_bits:
            raise SorterError(
                "A test-fire needs the PLC's maintenance key turned on, and the line reset. No gate has moved."
            )
        if probe.has_other_station():
            raise SorterError(" ".join(FAULTS[Fault.PLC_IN_USE][1:]))
        require(config, "gates.stroke_ms")
        spare_ms = SPARE_MS if probe.return_times_ms() else 0
        results = _fire(probe, gates, spare_ms, tell)
        time.sleep(spare_ms / 1000)
        times_ms, stuck_lane = probe.return_times_ms() if spare_ms else {}, probe.last.status.stop_lane
    findings, timed = [], {}
    for gate, result in zip(gates, results, strict=False):
        text = f"The PLC says: {result.name.lower().replace('_', ' ') if result else 'nothing'}."
        if result is not Result.FIRED or gate.lane == stuck_lane:
            text += " Its home switch stopped the line." * (gate.lane == stuck_lane)
            findings.append(Finding(f"lane {gate.lane}", "fail", f"{text} Check its wiring, its switch and the key."))
        elif return_ms := times_ms.get(gate.lane):
            timed[config.gates.index(gate)] = {"return_ms": return_ms}
            findings.append(_timing(gate, return_ms, config.plc.scan_ms, text))
        else:
            findings.append(Finding(f"lane {gate.lane}", "ok", f"{text} It was not timed, so its times stay as given."))
    return Measurement({"gates": timed}, findings, known=["gates.return_ms"] if len(timed) == len(config.gates) else [])


def _fire(
    probe: PlcProbe, gates: Sequence[GateConfig], spare_ms: int, tell: Callable[[str], object]
) -> list[Result | None]:
    """It ends early if the PLC does not answer."""
    handshake = Handshake(lambda: secrets.randbits(16))
    commands: deque[Command] = deque()
    reports: deque[Report] = deque()

    def exchange(reading: Reading | None) -> Output:
        reports.extend(handshake.on_status(reading.status) if reading else [])
        if handshake.is_open and commands:
            handshake.send(0, commands.popleft())
        return handshake.output(0)

    probe.output = exchange
    results: list[Result | None] = []
    for gate in gates:
        tell(f"Firing the gate of lane {gate.lane}.")
        stop_count = probe.last.status.stop_count
        commands.append(Command(Kind.TEST_FIRE, gate.lane, stop_count, gate.stroke_ms, gate.return_ms + spare_ms))
        deadline_s = time.monotonic() + TIMEOUT_S + gate.stroke_ms / 1000
        while not reports and time.monotonic() < deadline_s:
            time.sleep(0.02)
        results.append(reports.popleft()[1] if reports else None)
        if results[-1] is None:
            break
        time.sleep(0.3 + gate.return_ms / 1000)
    return results


def _timing(gate: GateConfig, return_ms: int, scan_ms: float, text: str) -> Finding:
    """The way out cannot be timed. A gate that is slower than both of its times is not believed to move out quickly."""
    least_ms = return_ms - 2 * scan_ms  # the PLC's output and its input each wait for a scan
    return judged(
        f"lane {gate.lane}",
        f"{text} It came home in {return_ms} ms.",
        f"So a stroke time of {gate.stroke_ms} ms is unlikely. Time its way out, and enter that and this return time.",
        warn=gate.stroke_ms < QUICKEST_STROKE * least_ms,
        fail=least_ms > SLOW_WARNING * max(gate.stroke_ms, gate.return_ms),
        return_ms=return_ms,
    )
