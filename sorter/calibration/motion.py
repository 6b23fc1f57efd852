"""The motion step: sets the belt's travel in the picture beside the encoder's counts.

At a steady speed that gives the direction and the scale. A camera's delay shows only while the speed changes.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from sorter.belt.picture import PictureOdometer
from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.marks import unknown_settings
from sorter.calibration.probe import PlcProbe, frames_for, probing_plc
from sorter.config.devices import LEAST_DELAY_MS
from sorter.config.station import BeltConfig, Mark, StationConfig
from sorter.errors import SorterError
from sorter.records import Array, Frame
from sorter.vision.view import BeltView

STEP, LONGEST_STEP_S = 0.12, 0.1  # of the view: long steps lose less to rounding
ENOUGH_TRAVEL, LEAST_TRAVEL = 2.0, 0.4  # of the view
LONGEST_DELAY_MS = 1000
STEADY_AFTER_S = 0.3


@dataclass
class Trace:
    """The steps that could be followed, if the belt runs this way."""

    odometer: PictureOdometer
    follows_print: bool
    steps: list[tuple[float, float, float]] = field(default_factory=list)  # from when, until when, and how far

    def step_mm(self, frame_bgr: Array) -> float | None:
        self.odometer.add(frame_bgr)
        return self.odometer.print_travel_mm() if self.follows_print else self.odometer.grain_travel_mm()

    @property
    def travel_mm(self) -> float:
        return sum(step[2] for step in self.steps)

    @property
    def speeds_mm_s(self) -> list[float]:
        return [travel_mm / (end_s - start_s) for start_s, end_s, travel_mm in self.steps]

    @property
    def has_changed_speed(self) -> bool:
        speeds = sorted(self.speeds_mm_s)
        return len(speeds) > 6 and speeds[2] < 0.5 * speeds[-3]


def measure_motion(config: StationConfig, carton_height_mm: float | None, for_s: float) -> Measurement:
    """With a carton's height, it goes by that carton's print, for a belt that has no grain."""
    belts = [
        config.belt,
        config.belt.model_copy(update={"corners_px": config.belt.corners_px[2:] + config.belt.corners_px[:2]}),
    ]
    traces = [Trace(PictureOdometer(BeltView.measured(belt)), carton_height_mm is not None) for belt in belts]
    with probing_plc(config) as probe:
        _ = probe.last
        frame = _follow(config, traces, for_s)
        _ = probe.last
    trace, belt = max(zip(traces, belts, strict=True), key=lambda pair: pair[0].travel_mm)
    if trace.travel_mm < LEAST_TRAVEL * belt.length_mm:
        raise SorterError(
            "The belt was not seen to run. Run it during this step. If it has no grain, let a printed carton ride, "
            "and give --carton-height-mm. If it runs across the region, give the corners again."
        )
    steps = np.array(trace.steps) * (1, 1, 1 - (carton_height_mm or 0) / belt.camera_height_mm)
    top_mm_s = round(max(float(np.quantile(steps[:, 2] / (steps[:, 1] - steps[:, 0]), 0.8)), 1))
    turned = "" if belt is config.belt else " The corners were the other way round, and are turned now."
    findings = [Finding("direction", "ok", f"The belt runs {_heading(belt)}, at {top_mm_s} mm/s.{turned}")]
    changes = {"corners_px": [list(corner) for corner in belt.corners_px]} if turned else {}
    if not config.has_encoder:
        if "camera.delay_ms" in unknown_settings(config):
            text = "With no encoder it cannot be measured. Give it with --delay-ms."
            findings.append(Finding("camera delay", "warn", text))
        return Measurement({"belt": changes}, findings, frame.image_bgr)
    return _against_encoder(steps, probe, trace.has_changed_speed, config, Measurement({"belt": changes}, findings))


def _follow(config: StationConfig, traces: list[Trace], for_s: float) -> Frame:
    view_mm, last_s, interval_s, done_s = config.belt.length_mm, None, 0.0, np.inf
    for frame in frames_for(config, for_s):
        if last_s is not None and frame.time_s - last_s < interval_s:
            continue
        speeds_mm_s: list[float] = []
        for trace in traces:
            if (travel_mm := trace.step_mm(frame.image_bgr)) is not None and last_s is not None:
                trace.steps.append((last_s, frame.time_s, travel_mm))
                speeds_mm_s.append(abs(travel_mm) / (frame.time_s - last_s))
        last_s, best = frame.time_s, max(traces, key=lambda trace: trace.travel_mm)
        interval_s = min(LONGEST_STEP_S, STEP * view_mm / max(*speeds_mm_s, 1)) if speeds_mm_s else 0
        if best.travel_mm > ENOUGH_TRAVEL * view_mm and (best.has_changed_speed or not config.has_encoder):
            done_s = min(done_s, last_s + STEADY_AFTER_S)
        if last_s > done_s:
            break
    return frame


def _heading(belt: BeltConfig) -> str:
    x, y = np.sum(belt.corners_px[2:], axis=0) - np.sum(belt.corners_px[:2], axis=0)
    return ("to the right" if x > 0 else "to the left") if abs(x) > abs(y) else ("downwards" if y > 0 else "upwards")


def _against_encoder(
    steps: Array, probe: PlcProbe, has_changed_speed: bool, config: StationConfig, so_far: Measurement
) -> Measurement:
    times_s, counts = probe.counts()

    def counted(delay_ms: float) -> Array:
        ends = np.interp(steps[:, :2] - delay_ms / 1000, times_s, counts, left=np.nan, right=np.nan)
        return np.asarray(ends[:, 1] - ends[:, 0])

    def fitted(delay_ms: float) -> tuple[float, Array]:
        """The scale, and each step's error in mm. Steps that are far out were followed wrongly."""
        counts = counted(delay_ms)
        is_moving = np.isfinite(counts) & (steps[:, 2] > steps[:, 2].max() / 10)
        ratios = counts[is_moving] / steps[is_moving, 2]
        is_sound = np.abs(ratios / (np.median(ratios) or 1) - 1) < 0.05
        scale = float(counts[is_moving][is_sound].sum() / steps[is_moving, 2][is_sound].sum()) if is_sound.any() else 0
        return scale, np.nan_to_num(counts / (scale or 1) - steps[:, 2])

    delay_ms = config.camera.delay_ms
    if has_changed_speed:
        delay_ms = min(range(LONGEST_DELAY_MS), key=lambda ms: float(np.sqrt(0.1 + fitted(ms)[1] ** 2).sum()))
        delay_ms = max(delay_ms, LEAST_DELAY_MS)
    scale, errors_mm = fitted(delay_ms)
    if scale < 0.1:
        raise SorterError("The encoder stands still or counts down while the belt runs. Check its channels A and B.")
    uncertainty = 1.5 * float(np.median(np.abs(errors_mm))) * len(steps) ** 0.5 / steps[:, 2].sum()
    text = f"{scale:.4f} counts a mm, ±{uncertainty:.2%}, over {steps[:, 2].sum():.0f} mm."
    findings = [
        judged(
            "encoder",
            text,
            "Check that its wheel does not slip.",
            warn=uncertainty > 0.002,
            fail=uncertainty > 0.01,
            counts_per_mm=round(scale, 4),
        )
    ]
    known: list[Mark] = ["belt.counts_per_mm"]
    changes = {"belt": so_far.changes["belt"] | {"counts_per_mm": round(scale, 5)}}
    if has_changed_speed:
        text, changes["camera"] = f"Frames are stamped {delay_ms:g} ms late.", {"delay_ms": delay_ms}
        known.append("camera.delay_ms")
    elif "camera.delay_ms" in unknown_settings(config):
        text = "It is still not known."
    else:
        text = f"It stays at {delay_ms:g} ms."
    findings.append(
        judged(
            "camera delay",
            text,
            "To measure it, stop or start the belt during this step.",
            warn=not has_changed_speed,
            delay_ms=delay_ms,
        )
    )
    return Measurement(changes, so_far.findings + findings, _plot(steps, counted(delay_ms) / scale), known)


def _plot(steps: Array, counted_mm: Array) -> Array:
    picture, durations_s = np.full((480, 900, 3), 255, np.uint8), steps[:, 1] - steps[:, 0]
    top_mm_s, span_s = float(np.max(steps[:, 2] / durations_s)), float(np.ptp(steps[:, 1]))
    xs = 40 + 820 * (steps[:, 1] - steps[0, 1]) / span_s
    encoder_px, seen_px = (
        np.column_stack([xs, 440 - 350 * mm / durations_s / top_mm_s]) for mm in (counted_mm, steps[:, 2])
    )
    cv2.line(picture, (40, 440), (860, 440), (200, 200, 200), 1)
    cv2.polylines(
        picture, [encoder_px[np.isfinite(counted_mm)].astype(np.int32)], False, (200, 120, 30), 2, cv2.LINE_AA
    )
    for x, y in seen_px.astype(int):
        cv2.circle(picture, (x, y), 4, (30, 110, 240), cv2.FILLED, cv2.LINE_AA)
    title = f"Belt speed, 0 to {top_mm_s:.0f} mm/s over {span_s:.1f} s. Dots: picture. Line: encoder."
    cv2.putText(picture, title, (40, 40), (0, 0, 0), cv2.FontFace("sans"), 18)
    return picture
