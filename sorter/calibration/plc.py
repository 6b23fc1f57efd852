"""The steps that need only the PLC: finding its word order and scan time, and the test-fire."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.probe import TIMEOUT_S, probing_plc
from sorter.config.station import GateConfig, StationConfig
from sorter.control.diagnosis import link_fault
from sorter.control.gates import Output, Reading, Report
from sorter.control.handshake import Handshake
from sorter.control.messages import Command, Kind, Result
from sorter.errors import BadInputError, DeviceError, SorterError
from sorter.faults import FAULTS

SCANS_WATCHED = 30


def measure_link(config: StationConfig) -> Measurement:
    if not config.relay:
        other_order = "low-first" if config.plc.word_order == "high-first" else "high-first"
        swapped = config.model_copy(update={"plc": config.plc.model_copy(update={"word_order": other_order})})
        with suppress(DeviceError):  # the file's own order is tried last, so that its error is the one that is told
            return _measure_link(swapped)
    try:
        return _measure_link(config)
    except DeviceError as error:
        raise SorterError(
            " ".join([FAULTS[link_fault(error)].problem, str(error), FAULTS[link_fault(error)].remedy])
        ) from error


def _measure_link(config: StationConfig) -> Measurement:
    with probing_plc(config) as probe:
        probe.output = lambda _: Output(is_answer_due=True)  # so that it is read as often as can be
        readings = [probe.last for _ in range(1 if config.relay else SCANS_WATCHED)]
        time.sleep(0.5)
    took_ms = 1000 * float(np.median([reading.took_s for reading in readings]))
    findings = [Finding("link", "ok", f"It answers in {took_ms:.1f} ms.")]
    if config.relay:
        return Measurement({}, findings)
    steps_ms = np.diff([reading.status.clock_ms for reading in probe.readings]) % 2**16
    if not steps_ms.any():
        raise SorterError("The PLC's clock stands still. Put the PLC into run.")
    # A quick link sees each scan. A slow one sees only multiples of it.
    scan_ms = int(np.median(steps_ms[steps_ms > 0]) if (steps_ms == 0).mean() > 0.2 else np.gcd.reduce(steps_ms))
    findings.append(
        Finding(
            "plc",
            "ok",
            f"Its words are {config.plc.word_order}, and it scans every {scan_ms} ms.",
            {"scan_ms": scan_ms},
        )
    )
    return Measurement({"plc": {"word_order": config.plc.word_order, "scan_ms": scan_ms}}, findings)


def fire_gates(config: StationConfig, gates: Sequence[GateConfig], tell: Callable[[str], object]) -> Iterator[Finding]:
    if config.relay:
        raise BadInputError("An I/O module has no maintenance key, so it gets no test-fire. Try its coils by hand.")
    handshake = Handshake(lambda: secrets.randbits(16))
    commands: deque[Command] = deque()
    reports: deque[Report] = deque()

    def exchange(reading: Reading | None) -> Output:
        reports.extend(handshake.on_status(reading.status) if reading else [])
        if handshake.is_open and commands:
            handshake.send(0, commands.popleft())
        return handshake.output(0)

    with probing_plc(config) as probe:
        if not probe.last.status.has_key or probe.last.status.stop_bits:
            raise SorterError(
                "A test-fire needs the PLC's maintenance key turned on, and the line reset. No gate has moved."
            )
        probe.output = exchange
        for gate in gates:
            tell(f"Firing the gate of lane {gate.lane}.")
            commands.append(
                Command(Kind.TEST_FIRE, gate.lane, probe.last.status.stop_count, gate.stroke_ms, gate.return_ms)
            )
            deadline_s = time.monotonic() + TIMEOUT_S + gate.stroke_ms / 1000
            while not reports and time.monotonic() < deadline_s:
                time.sleep(0.02)
            result = reports.popleft()[1] if reports else None
            text = f"The PLC says: {result.name.lower().replace('_', ' ') if result else 'nothing'}."
            yield judged(
                f"lane {gate.lane}",
                text,
                "Check its wiring, its home switch and the key.",
                fail=result is not Result.FIRED,
            )
            if result is None:
                return
            time.sleep(0.3 + gate.return_ms / 1000)
