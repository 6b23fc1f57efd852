"""The PLC step: finds the link's word order and the scan time."""

import time
from contextlib import suppress

import numpy as np

from sorter.calibration.finding import Finding, Measurement
from sorter.calibration.probe import probing_plc
from sorter.config.station import StationConfig
from sorter.control.diagnosis import link_fault
from sorter.control.gates import Output
from sorter.errors import DeviceError, SorterError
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
    changes = {"plc": {"word_order": config.plc.word_order, "scan_ms": scan_ms}}
    return Measurement(changes, findings, known=["plc.scan_ms"])
