"""Works out whether a line can be sorted at all, from its station file and its live devices. It moves no gate."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sorter.calibration.finding import Finding, judged
from sorter.calibration.marks import remedy_for
from sorter.calibration.probe import PlcProbe, frames_for, probing_plc
from sorter.calibration.proof import proof_finding
from sorter.calibration.watch import Watch, drifts_of, last_run_findings
from sorter.config.devices import is_simulated
from sorter.config.station import GateConfig, StationConfig
from sorter.control.budget import Delays, position_errors_mm
from sorter.control.diagnosis import link_fault, stop_faults
from sorter.control.selfcheck import DELAY
from sorter.errors import DeviceError, SorterError
from sorter.faults import FAULTS, Fault
from sorter.identify.limits import LEAST_LETTER_PX
from sorter.journal.schema import connect
from sorter.journal.totals import last_drifts
from sorter.records import Drift
from sorter.routing.plan import SortPlan
from sorter.vision.camera_shift import CameraShiftMonitor, Landmarks
from sorter.vision.view import BeltView

LONGEST_WAIT_S = 30  # beyond the time asked for, while a slow belt has yet to show its scale
DECIDING_MS = 20  # allowed for the frame that settles a carton
# These are shares of the view's length.
SEEN_AHEAD, LONGEST_CARTON, USUAL_CARTON, SHORTEST_CARTON = 0.35, 0.85, 0.4, 0.2
SHADOWS = 0.03
GOOD_STEP, LONGEST_STEP = 0.12, 0.33


@dataclass
class Measured:
    frame_s: float = 0.0
    camera_uncertainty_s: float = 0.0
    link_uncertainty_s: float = 0.0
    exchange_s: float = 0.0
    speed_mm_s: float = 0.0


def check_station(
    config: StationConfig, plan: SortPlan, landmarks: Landmarks | None, stored: Sequence[Drift], for_s: float
) -> Iterator[Finding]:
    view, measured, drifts = BeltView.measured(config.belt), Measured(), drifts_of(config, stored)
    shift_monitor = CameraShiftMonitor(view, landmarks if landmarks and len(landmarks.patches) else None)
    yield _settings(config)
    yield from last_run_findings(config, view, drifts)
    with probing_plc(config) as probe:
        with suppress(DeviceError):  # its finding comes below
            _ = config.relay and probe.last  # a module is silent while its fail-safe is tried
        watch = Watch(config, plan, view, probe)
        yield _camera(config, shift_monitor, view, measured, watch, for_s)
        if measured.frame_s:
            yield _landmarks(shift_monitor)
        yield from _plc(config, probe, measured)
        if measured.exchange_s:
            status = probe.readings[-1].status
            yield proof_finding(config, status)
            is_delay_known = config.camera.delay_ms > 0 or any(each.name == DELAY for each in drifts)
            yield from watch.findings(status.sensors, is_delay_known and DELAY not in config.guessed_settings)
    speed_mm_s = max(measured.speed_mm_s, config.belt.top_speed_mm_s or 0)
    if speed_mm_s < 10:
        yield Finding("speed", "fail", "The belt's speed is not known. Run the belt, or set belt.top_speed_mm_s.")
        return
    yield Finding("speed", "ok", f"The figures below are for {speed_mm_s:.0f} mm/s.", {"speed_mm_s": round(speed_mm_s)})
    yield from Line(config, measured, speed_mm_s, view).findings()


def stored_drifts(folder: Path) -> list[Drift]:
    """Empty if the station has not run, or its journal is of an older release or damaged."""
    with suppress(SorterError, sqlite3.Error), closing(connect(folder)) as journal:
        return last_drifts(journal)
    return []


def _settings(config: StationConfig) -> Finding:
    names = config.marked_settings
    values: dict[str, object] = {"unmeasured": names}
    if not names:
        return Finding("settings", "ok", "None is left from the template.", values)
    if is_simulated(config.camera.source):
        text = f"These are true only of `sorter simulate standard`: {', '.join(names)}."
        return Finding("settings", "warn", text, values)
    text = f"No gate fires, as these were neither measured nor entered: {', '.join(names)}. {remedy_for(names)}"
    return Finding("settings", "fail", f"{text} In a version 1 file, confirm all as true with `version = 2`.", values)


def _landmarks(shift_monitor: CameraShiftMonitor) -> Finding:
    if shift_monitor.landmarks is None:
        return Finding("landmarks", "warn", "They were NOT checked, as too few frames came. Give more --seconds.")
    if not (count := len(shift_monitor.landmarks.patches)):
        return Finding("landmarks", "warn", " ".join(FAULTS[Fault.NO_LANDMARKS][1:]), {"landmarks": 0})
    return Finding("landmarks", "ok", f"{count} places beside the belt would show a knock.", {"landmarks": count})


def _camera(
    config: StationConfig,
    shift_monitor: CameraShiftMonitor,
    view: BeltView,
    measured: Measured,
    watch: Watch,
    for_s: float,
) -> Finding:
    times_s, uncertainties_s, trouble, until_s = [], [], None, 0.0
    try:
        for frame in frames_for(config, for_s + LONGEST_WAIT_S):
            until_s = until_s or time.monotonic() + for_s
            view.check_fits(frame.image_bgr)
            watch.see(frame)
            times_s.append(frame.time_s)
            uncertainties_s.append(frame.uncertainty_s)
            # As if the belt ran a view a second, so that landmarks are found beside a standing belt too.
            trouble = shift_monitor.check(frame.image_bgr, frame.time_s * view.length_mm)
            if time.monotonic() > until_s and not watch.awaits_scale:
                break
    except SorterError as error:
        return Finding("camera", "fail", str(error))
    if len(times_s) < 2:
        return Finding("camera", "fail", "The camera sent only one frame. Give it a frame rate.")
    measured.frame_s, measured.camera_uncertainty_s = (
        (times_s[-1] - times_s[0]) / (len(times_s) - 1),
        max(uncertainties_s[len(uncertainties_s) // 2 :]),
    )
    height, width = frame.image_bgr.shape[:2]
    text = f"{width}x{height} at {1 / measured.frame_s:.0f} frames a second. "
    text += f"Its delay varies by {1000 * measured.camera_uncertainty_s:.0f} ms."
    remedy = " ".join(FAULTS[trouble][1:]) if trouble else ""
    return judged("camera", text, remedy, fail=bool(trouble), frames_per_s=round(1 / measured.frame_s, 1))


def _plc(config: StationConfig, probe: PlcProbe, measured: Measured) -> Iterator[Finding]:
    try:
        status = probe.last.status
        for _ in range(20):
            last = probe.last.status
        is_in_use = probe.has_other_station()
    except SorterError as error:
        fault = link_fault(error)
        yield Finding("plc", "fail", f"{FAULTS[fault].problem} {error} {FAULTS[fault].remedy}", {"fault": str(fault)})
        return
    odometer = probe.odometer(config.belt.counts_per_mm)
    measured.exchange_s = median(reading.took_s for reading in list(probe.readings))
    measured.link_uncertainty_s, measured.speed_mm_s = odometer.uncertainty_s, odometer.speed_mm_s
    text = f"It answers in {1000 * measured.exchange_s:.1f} ms."
    if last.clock_ms == status.clock_ms:
        yield Finding("plc", "fail", f"{text} But its clock stands still. Put the PLC into run.")
    elif is_in_use:
        yield Finding("plc", "fail", " ".join([text, *FAULTS[Fault.PLC_IN_USE][1:]]), {"fault": str(Fault.PLC_IN_USE)})
    elif odometer.speed_mm_s < -10:
        yield Finding("plc", "fail", f"{text} But its encoder counts down. Swap the encoder's channels A and B.")
    else:
        stops = ", ".join(detail or fault for fault, detail in stop_faults(last).items()) if last.stop_bits else ""
        yield judged("plc", text, f"The line is stopped ({stops}), and needs a reset at the machine.", warn=bool(stops))
    if config.relay and config.relay.watchdog_ms:
        text = f"The watchdog dropped the spare coil. A dead PC leaves a gate out for {config.relay.watchdog_ms} ms."
        yield Finding("fail-safe", "ok", text)
    elif config.relay:
        yield Finding("fail-safe", "ok", "The module ended a pulse on the spare coil by itself.")


@dataclass(frozen=True)
class Line:
    config: StationConfig
    measured: Measured
    speed_mm_s: float
    view: BeltView

    @property
    def _delays(self) -> Delays:
        return Delays(self.measured.camera_uncertainty_s, self.measured.link_uncertainty_s, self.measured.exchange_s)

    def findings(self) -> list[Finding]:
        worst = max(self.config.gates, key=self._gap_mm)
        return [
            self._frame_rate(),
            self._blur(),
            self._small_print(),
            self._error(worst),
            self._gap(worst),
            self._first_gate(),
            self._link(worst),
        ]

    def _errors_mm(self, gate: GateConfig) -> dict[str, float]:
        return position_errors_mm(self.config, gate, self.speed_mm_s, self._delays)

    def _gap_mm(self, gate: GateConfig, moving_ms: float | None = None) -> float:
        moving_ms = (moving_ms or max(gate.stroke_ms, gate.return_ms)) + self.config.plc.scan_ms
        swept_mm = gate.length_mm + 2 * sum(self._errors_mm(gate).values()) + self.speed_mm_s * moving_ms / 1000
        return swept_mm + SHADOWS * self.view.length_mm

    def _frame_rate(self) -> Finding:
        step_mm = self.speed_mm_s * self.measured.frame_s
        share, wanted = step_mm / self.view.length_mm, self.speed_mm_s / (GOOD_STEP * self.view.length_mm)
        text, remedy = (
            f"The belt moves {step_mm:.0f} mm from frame to frame.",
            f"Take {wanted:.0f} frames a second or more.",
        )
        if not step_mm:
            return Finding("frame rate", "warn", "It is not known without the camera.")
        return judged(
            "frame rate", text, remedy, warn=share > GOOD_STEP, fail=share > LONGEST_STEP, step_mm=round(step_mm)
        )

    def _small_print(self) -> Finding:
        blur_mm = self.speed_mm_s * (self.config.camera.exposure_ms or 0) / 1000
        height_mm = LEAST_LETTER_PX * max(self.view.mm_per_px, blur_mm / 2)
        text = f"Quick teaching tells products apart by letters that are {height_mm:.0f} mm high or more."
        return Finding("small print", "ok", text, {"least_print_mm": round(height_mm, 1)})

    def _blur(self) -> Finding:
        cell_mm, exposure_ms = self.view.cell_mm, self.config.camera.exposure_ms
        remedy = f"Set camera.exposure_ms to {500 * cell_mm / self.speed_mm_s:.2g} or less, with enough light."
        if exposure_ms is None:
            return Finding("blur", "warn", f"The exposure is not known. {remedy}")
        blur_mm = self.speed_mm_s * exposure_ms / 1000
        text = f"{blur_mm:.1f} mm, or {blur_mm / self.view.mm_per_px:.1f} pixels, in {exposure_ms:g} ms."
        return judged(
            "blur", text, remedy, warn=blur_mm > cell_mm / 2, fail=blur_mm > 1.5 * cell_mm, blur_mm=round(blur_mm, 1)
        )

    def _error(self, gate: GateConfig) -> Finding:
        errors_mm = self._errors_mm(gate) | {"scan time": self.speed_mm_s * self.config.plc.scan_ms / 1000}
        parts = ", ".join(
            f"{cause} {error_mm:.0f}" for cause, error_mm in errors_mm.items() if cause != "drift" or error_mm
        )
        total_mm = sum(errors_mm.values())
        text, remedy = f"{total_mm:.0f} mm: {parts}.", "It widens every gap, so cut the largest part."
        values = {"error_mm": round(total_mm, 1), "parts_mm": {cause: round(mm, 1) for cause, mm in errors_mm.items()}}
        return (
            Finding("position error", "ok", text, values)
            if total_mm < 0.1 * self.view.length_mm
            else Finding("position error", "warn", f"{text} {remedy}", values)
        )

    def _gap(self, gate: GateConfig) -> Finding:
        gap_mm, given_mm = self._gap_mm(gate), self.config.belt.least_gap_mm
        text = f"Cartons need {gap_mm:.0f} mm of clear belt between them, shadows included."
        remedy = f"The line leaves only {given_mm or 0:g} mm. Space them out, or slow the belt."
        return judged(
            "smallest gap", text, remedy, fail=given_mm is not None and given_mm < gap_mm, gap_mm=round(gap_mm)
        )

    def _first_gate(self) -> Finding:
        """A carton is decided once its back has passed the middle of the view, and the belt behind it has been seen."""
        config, view_mm = self.config, self.view.length_mm
        gate = min(config.gates, key=lambda gate: gate.from_camera_mm)
        way_mm = gate.from_camera_mm - gate.length_mm / 2 - sum(self._errors_mm(gate).values())
        needed_ms = config.camera.delay_ms + 1000 * self.measured.frame_s + DECIDING_MS
        needed_ms += self._delays.command_ms + config.plc.scan_ms + gate.stroke_ms
        waiting_mm = max(0, self._gap_mm(gate, gate.return_ms) - SEEN_AHEAD * view_mm)
        longest_mm = min(way_mm - waiting_mm - self.speed_mm_s * needed_ms / 1000, LONGEST_CARTON * view_mm)
        time_ms = 1000 * way_mm / self.speed_mm_s
        text = (
            f"It is {time_ms:.0f} ms from the camera, and deciding and the stroke take {needed_ms:.0f} ms. "
            f"That leaves time for cartons up to {max(0, longest_mm):.0f} mm long."
        )
        is_short, is_too_short = longest_mm < USUAL_CARTON * view_mm, longest_mm < SHORTEST_CARTON * view_mm
        remedy = "Move the camera further from it, or slow the belt."
        return judged(
            "first gate",
            text,
            remedy,
            warn=is_short,
            fail=is_too_short,
            time_ms=round(time_ms),
            longest_carton_mm=round(longest_mm),
        )

    def _link(self, gate: GateConfig) -> Finding:
        if not self.measured.exchange_s:
            return Finding("link rate", "warn", "It is not known without the PLC.")
        # A command and its result each take a write, a scan, and up to two reads.
        per_minute = 60 / (2 * (3 * self.measured.exchange_s + self.config.plc.scan_ms / 1000))
        gap_mm = self.config.belt.least_gap_mm or self._gap_mm(gate)
        line_per_minute = 60 * self.speed_mm_s / (gap_mm + SHORTEST_CARTON * self.view.length_mm)
        text = f"The link carries at least {per_minute:.0f} cartons a minute, and the belt up to {line_per_minute:.0f}."
        is_slow, is_too_slow = per_minute < line_per_minute, per_minute < line_per_minute / 2
        return judged(
            "link rate",
            text,
            "Raise the baud rate.",
            warn=is_slow,
            fail=is_too_slow,
            cartons_per_minute=round(per_minute),
        )
