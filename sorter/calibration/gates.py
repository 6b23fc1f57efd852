"""The gates step. The camera cannot see them, so the encoder measures how far a carton that it saw has gone."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from sorter.belt.encoder import counts_between
from sorter.belt.monitor import BeltMonitor
from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.marks import require
from sorter.calibration.probe import PlcProbe, frames_for, probing_plc
from sorter.calibration.proof import proof_finding
from sorter.calibration.watch import scale_finding
from sorter.config.station import Mark, StationConfig
from sorter.control.gate_eyes import eye_counts_ahead
from sorter.control.gates import Output
from sorter.control.messages import Sensors
from sorter.errors import BadInputError, SorterError
from sorter.records import Array, Position, PositionState
from sorter.vision.outline import fit_outline
from sorter.vision.pipeline import VisionPipeline
from sorter.vision.view import BeltView

NEAR_MIDDLE, LEAST_SIDE = 0.12, 0.06  # of the view
LEAST_JOG_MM, STILL_MM = 100, 1
GOOD_MM = 10
SIZES_AND_TIMES = ("length_mm", "stroke_ms", "return_ms")
KNOWN: list[Mark] = ["gates.from_camera_mm", "gates.length_mm", "gates.stroke_ms", "gates.return_ms"]

# Yields each lane, the encoder's count as the carton's front was at the middle of its gate, and the uncertainty in mm.
Way = Callable[[PlcProbe, StationConfig, Sequence[int]], Iterator[tuple[int, int, float]]]


def gate_entries(config: StationConfig, lanes: int, given: Mapping[str, object]) -> list[dict[str, Any]]:
    """Each lane's length and times: as given, or else that lane's own from before. Never a default, or another's."""
    kept = {key for key in SIZES_AND_TIMES if f"gates.{key}" not in config.unmeasured}
    old = {gate.lane: gate.model_dump(include=kept) for gate in config.gates}
    entries = [{"lane": lane, "from_camera_mm": 0, **old.get(lane, {}), **given} for lane in range(1, lanes + 1)]
    if missing := [key for key in SIZES_AND_TIMES if any(key not in entry for entry in entries)]:
        options = ", ".join(f"--{key.replace('_', '-')}" for key in missing)
        raise BadInputError(
            "A gate's length and times have no default, since a wrong one misroutes cartons. "
            f"Give {options}, from the gates' data sheet or your own measurement."
        )
    return entries


def taped_gates(entries: list[dict[str, Any]], distances_mm: Sequence[float]) -> Measurement:
    if list(distances_mm) != sorted(distances_mm):
        raise BadInputError("Lane 1 is nearest the camera. Give --distances-mm in rising order.")
    gates = {index: entry | {"from_camera_mm": distances_mm[index]} for index, entry in enumerate(entries)}
    return Measurement({"gates": gates}, [Finding("gates", "ok", "Their distances are taken as given.")], known=KNOWN)


def measure_gates(
    config: StationConfig,
    entries: list[dict[str, Any]],
    way: Way,
    end_eye_mm: float | None,
    for_s: float,
    tell: Callable[[str], object],
) -> Measurement:
    """The end eye is measured too, if the line has one and its place is not given."""
    if not config.has_encoder:
        raise BadInputError("This station has no encoder to measure with. Give --distances-mm.")
    require(config, "plc.scan_ms", "belt", "belt.counts_per_mm", "camera.delay_ms")
    tell("Let the belt run empty for two lengths of the view. Then put one carton on, square to the belt.")
    gates, findings, known = dict(enumerate(entries)), [], list(KNOWN)
    changes: dict[str, Any] = {"gates": gates}
    with probing_plc(config) as probe:
        sensors = probe.last.status.sensors
        count, picture = _front_under_lens(config, probe, for_s)
        tell("The camera has seen the carton.")
        for lane, at_gate, uncertainty_mm in way(probe, config, range(1, len(entries) + 1)):
            distance_mm = round(counts_between(count, at_gate) / config.belt.counts_per_mm, 1)
            gates[lane - 1] |= {"from_camera_mm": distance_mm}
            findings.append(_distance(f"lane {lane}", distance_mm, uncertainty_mm))
        if end_eye_mm is None and sensors & Sensors.END_EYE:
            tell("Let it ride on to the photo-eye at the end of the belt.")
            beyond_mm = max(gate["from_camera_mm"] + gate["length_mm"] / 2 for gate in gates.values())
            end_eye_mm, uncertainty_mm = _to_end_eye(config, probe, count, beyond_mm, for_s)
            findings.append(_distance("end eye", end_eye_mm, uncertainty_mm))
            changes["belt"] = {"end_eye_mm": end_eye_mm}
            known.append("belt.end_eye_mm")
    belt = config.belt.model_copy(update={"end_eye_mm": end_eye_mm})
    proof = proof_finding(config.model_copy(update={"belt": belt}), probe.readings[-1].status)
    findings.append(replace(proof, level="warn") if proof.level == "fail" else proof)  # the distances are still good
    return Measurement(changes, findings, picture, known)


def _distance(name: str, distance_mm: float, uncertainty_mm: float) -> Finding:
    text = f"{distance_mm:.0f} mm from the camera, ±{uncertainty_mm + 2:.0f}."
    return judged(name, text, "Run the belt slower.", warn=uncertainty_mm + 2 > GOOD_MM, from_camera_mm=distance_mm)


def _to_end_eye(
    config: StationConfig, probe: PlcProbe, from_count: int, beyond_mm: float, for_s: float
) -> tuple[float, float]:
    """The way to the first front edge that it sees once the carton has passed the gates, and the uncertainty."""
    probe.output = lambda _: Output(is_answer_due=True)  # so that it is read as often as can be
    seen, deadline_s = 1, time.monotonic() + for_s
    while time.monotonic() < deadline_s:
        _ = probe.last
        statuses = [reading.status for reading in probe.readings[seen - 1 :]]
        seen += len(statuses) - 1
        for before, after in pairwise(statuses):
            clear_mm, blocked_mm = (
                counts_between(from_count, status.encoder or 0) / config.belt.counts_per_mm
                for status in (before, after)
            )
            if after.end_eye_blocked and not before.end_eye_blocked and clear_mm > beyond_mm:
                return round((clear_mm + blocked_mm) / 2, 1), abs(blocked_mm - clear_mm) / 2
    raise SorterError("The photo-eye at the end of the belt saw no carton. Check its wiring, or give --end-eye-mm.")


def by_eyes(for_s: float) -> Way:
    def way(probe: PlcProbe, config: StationConfig, lanes: Sequence[int]) -> Iterator[tuple[int, int, float]]:
        before, left, deadline_s = probe.last.status, list(lanes), time.monotonic() + for_s
        while left:
            status = probe.last.status
            if (status.eye_lane, status.eye_count) != (before.eye_lane, before.eye_count) and status.eye_lane in left:
                left.remove(status.eye_lane)
                encoder, deadline_s = status.encoder or 0, time.monotonic() + for_s
                ahead = eye_counts_ahead(status)
                # The PLC notices a front up to a scan late.
                late_mm = probe.odometer(config.belt.counts_per_mm).speed_mm_s * config.plc.scan_ms / 2000
                yield status.eye_lane, encoder + ahead - round(late_mm * config.belt.counts_per_mm), late_mm
            elif time.monotonic() > deadline_s:
                raise SorterError(
                    f"The photo-eye of lane {left[0]} saw no carton. Check its wiring, or use --by enter."
                )
            before = status

    return way


def by_hand(confirm: Callable[[int], object]) -> Way:
    def way(probe: PlcProbe, _: StationConfig, lanes: Sequence[int]) -> Iterator[tuple[int, int, float]]:
        for lane in lanes:
            confirm(lane)
            yield lane, probe.last.status.encoder or 0, 3

    return way


def by_pauses(pause_s: float, for_s: float, tell: Callable[[str], object]) -> Way:
    """For an operator who is far from the keyboard: letting the belt stand is the confirmation."""

    def way(probe: PlcProbe, config: StationConfig, lanes: Sequence[int]) -> Iterator[tuple[int, int, float]]:
        counts_per_mm = config.belt.counts_per_mm
        start = stands_at = probe.last.status.encoder or 0
        for lane in lanes:
            tell(f"Jog its front edge to the middle of the gate of lane {lane}, and wait {pause_s:g} s.")
            since_s = time.monotonic()
            while (
                time.monotonic() - since_s < pause_s or counts_between(start, stands_at) < LEAST_JOG_MM * counts_per_mm
            ):
                if abs(counts_between(stands_at, count := probe.last.status.encoder or 0)) > STILL_MM * counts_per_mm:
                    stands_at, since_s = count, time.monotonic()
                if time.monotonic() - since_s > for_s:
                    raise SorterError(f"The belt was not moved on to the gate of lane {lane}. Nothing was changed.")
            start = probe.last.status.encoder or 0
            yield lane, start, 3

    return way


def _front_under_lens(config: StationConfig, probe: PlcProbe, for_s: float) -> tuple[int, Array]:
    """The encoder's count as a carton's front edge was right under the lens, where its height does not displace it."""
    view, counts_per_mm = BeltView.measured(config.belt), config.belt.counts_per_mm
    vision = VisionPipeline(view)
    monitor = BeltMonitor(view, probe.odometer(counts_per_mm), config.camera.delay_ms / 1000)
    fronts: dict[int, tuple[float, float]] = {}  # by item: its front and the belt's position, just short of the middle
    for frame in frames_for(config, for_s):
        time_s = frame.time_s - config.camera.delay_ms / 1000
        if (belt_mm := probe.odometer(counts_per_mm).position_mm(time_s)) is None:
            continue
        monitor.see(frame.image_bgr, frame.time_s)
        if (scale := scale_finding(config, monitor.scale)).level == "fail" and vision.tracker.tracks:
            raise SorterError(scale.text)
        result = vision.process(replace(frame, time_s=time_s), Position(belt_mm, PositionState.COUNTED))
        vision.take_passed()
        for item in result.outlines if result.memory else ():
            is_near = abs(item.hull_mm[:, 0].max()) < NEAR_MIDDLE * view.length_mm
            if is_near and min(cv2.minAreaRect(item.hull_mm)[1]) > LEAST_SIDE * view.length_mm:
                corners_mm = fit_outline(frame.image_bgr, item.hull_mm, view)
                if (front_mm := float(corners_mm[:, 0].max())) <= 0:
                    fronts[item.item_id] = (front_mm, belt_mm)
                elif item.item_id in fronts:
                    at_mm = np.interp(0, [fronts[item.item_id][0], front_mm], [fronts[item.item_id][1], belt_mm])
                    return round(at_mm * counts_per_mm), _picture(frame.image_bgr, corners_mm, view)
    raise SorterError("No carton rode through. Let the belt run empty for two lengths of the view, then put one on.")


def _picture(frame_bgr: Array, corners_mm: Array, view: BeltView) -> Array:
    picture, middle_mm = frame_bgr.copy(), np.linspace((0, -view.width_mm / 2), (0, view.width_mm / 2), 9)
    for points_mm, colour_bgr in ((corners_mm, (80, 220, 80)), (middle_mm, (255, 190, 90))):
        cv2.polylines(picture, [np.rint(view.to_px(points_mm)).astype(np.int32)], True, colour_bgr, 2, cv2.LINE_AA)
    return picture
