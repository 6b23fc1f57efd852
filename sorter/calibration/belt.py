"""The belt step: where the belt is in the picture, its scale, and the lens."""

from collections.abc import Sequence

import cv2
import numpy as np

from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.pose import Pose, fit_to_corners, fit_to_target
from sorter.calibration.probe import frames_for
from sorter.calibration.target import TargetFinder
from sorter.config.station import Point, StationConfig
from sorter.errors import SorterError
from sorter.records import Array
from sorter.vision.view import sample

NEW_VIEW = 0.02  # of the picture: how far the target must have moved
FEWEST_VIEWS, MOST_VIEWS, LEAST_WAY = 5, 80, 0.4
GONE_S = 1.0
GOOD_FIT_PX, WORST_FIT_PX = 0.8, 2.5
EDGE_STEP_MM, EDGE_LEVELS = 2.0, 14
GRID_MM = 100
GRID_BGR, REGION_BGR, FOUND_BGR = (255, 190, 90), (80, 220, 80), (255, 0, 255)


def from_target(
    config: StationConfig, height_mm: float, square_mm: float, width_mm: float | None, passes: int, for_s: float
) -> Measurement:
    """The sheet rides through, so that it covers the view from end to end, and shows which way the belt runs."""
    finder, views = TargetFinder(square_mm), []
    frames_bgr: list[Array] = []
    ways_px, last_s, last_px = [0.0], 0.0, None
    for frame in frames_for(config, for_s):
        side_px = max(frame.image_bgr.shape)
        if found := finder.find(frame.image_bgr):
            origin_px = cv2.estimateAffinePartial2D(*found, method=cv2.LMEDS)[0][:, 2]
            step_px = side_px if last_px is None else float(np.hypot(*(origin_px - last_px)))
            if step_px > NEW_VIEW * side_px:
                ways_px[-1] += step_px * (last_px is not None)
                views.append(found)
                frames_bgr = [*frames_bgr[-8:], frame.image_bgr]
                last_px = origin_px
            last_s = frame.time_s
        elif last_px is not None and frame.time_s - last_s > GONE_S:
            last_px, ways_px = None, [*ways_px, 0.0]
            if sum(way_px > LEAST_WAY * side_px for way_px in ways_px) >= passes:
                break
    if len(views) < FEWEST_VIEWS or max(ways_px) < LEAST_WAY * side_px:
        raise SorterError(
            f"The target was seen in {len(views)} places, and not across the view. Lay it flat on the belt and let it "
            "ride through, slowly. Check the focus and the light with `sorter calibrate camera`."
        )
    views = views[:: 1 + len(views) // MOST_VIEWS]
    pose, error_px, seen_mm = fit_to_target(views, frame.image_bgr.shape[1::-1], height_mm)
    sides_mm = (
        (-width_mm / 2, width_mm / 2) if width_mm else _sides_mm(pose, [*frames_bgr[::3], frame.image_bgr], seen_mm)
    )
    measurement = _measurement(
        pose, error_px, sides_mm, (-np.inf, np.inf), frames_bgr[0], np.vstack([px for _, px in views])
    )
    covered = np.ptp(seen_mm[:, 1]) / (sides_mm[1] - sides_mm[0])
    text = f"{len(views)} views of it cover {covered:.0%} of the belt's width."
    measurement.findings.insert(
        0, judged("target", text, "Let it ride again along each side: --passes 3.", warn=covered < 0.2)
    )
    return measurement


def from_corners(config: StationConfig, height_mm: float, corners_px: Sequence[Point], width_mm: float) -> Measurement:
    frame_bgr = next(frames_for(config, 0)).image_bgr
    pose, error_px, rectangle_mm = fit_to_corners(
        np.array(corners_px, float), width_mm, frame_bgr.shape[1::-1], height_mm
    )
    (first_mm, near_mm), (last_mm, far_mm) = rectangle_mm[0], rectangle_mm[2]
    return _measurement(pose, error_px, (near_mm, far_mm), (first_mm, last_mm), frame_bgr, np.array(corners_px))


def _sides_mm(pose: Pose, frames_bgr: Sequence[Array], seen_mm: Array) -> tuple[float, float]:
    """From where the target rode, outwards to the first lasting change of colour."""
    reach_mm = max(pose.size_px) / 2 * pose.height_mm / pose.focal_px
    across_mm = np.arange(-reach_mm, reach_mm, EDGE_STEP_MM)
    points_px = pose.to_px(np.dstack(np.meshgrid(np.linspace(-0.6, 0.6, 60) * reach_mm, across_mm))).astype(np.float32)
    colours = np.median(np.hstack([sample(frame_bgr, points_px) for frame_bgr in frames_bgr]), axis=1)
    steps = np.abs(np.roll(colours, 3, axis=0) - np.roll(colours, -3, axis=0)).max(axis=1)
    is_edge = (steps > EDGE_LEVELS) & _is_inside(points_px, pose).any(axis=1)
    is_edge[:3] = is_edge[-3:] = False
    sides_mm = []
    for sign, start_mm in ((-1, seen_mm[:, 1].min()), (1, seen_mm[:, 1].max())):
        outward = np.flatnonzero(is_edge & (sign * (across_mm - start_mm) > 0))[::sign]
        if not len(outward):
            raise SorterError(
                "One of the belt's sides cannot be made out. If both are in the picture, give --width-mm: the belt is "
                "then taken to lie evenly under the lens."
            )
        near = outward[:6][np.abs(outward[:6] - outward[0]) < 6]
        sides_mm.append(float(np.average(across_mm[near], weights=steps[near])))
    return sides_mm[0], sides_mm[1]


def _is_inside(points_px: Array, pose: Pose) -> Array:
    return np.asarray(((points_px >= 0) & (points_px <= np.array(pose.size_px) - 1)).all(axis=-1))


def _measurement(
    pose: Pose,
    error_px: float,
    sides_mm: tuple[float, float],
    ends_mm: tuple[float, float],
    frame_bgr: Array,
    found_px: Array,
) -> Measurement:
    """The region reaches equally far both ways from under the lens, as far as the picture and `ends_mm` allow."""
    near_mm, far_mm = sides_mm
    reach_mm = np.arange(0, min(-ends_mm[0], ends_mm[1], max(pose.size_px) * pose.height_mm / pose.focal_px))
    rims_mm = np.stack(np.meshgrid(np.outer(reach_mm, [-1, 1]).ravel(), np.linspace(near_mm, far_mm, 9)), axis=-1)
    fits = _is_inside(pose.to_px(rims_mm), pose).all(axis=0).reshape(-1, 2).all(axis=1)
    half_mm = float(np.append(fits, False).argmin() - 1)
    if half_mm < 50:
        raise SorterError(
            "The picture does not hold the belt's whole width under the lens. Aim the camera down, or raise it."
        )
    corners_px = pose.to_px(np.array([[-half_mm, near_mm], [-half_mm, far_mm], [half_mm, far_mm], [half_mm, near_mm]]))
    lens = {"centre_px": pose.centre_px.tolist(), "focal_px": round(float(pose.focal_px), 1)}
    belt = {
        "corners_px": corners_px.round(2).tolist(),
        "length_mm": 2 * half_mm,
        "width_mm": round(float(far_mm - near_mm), 2),
        "camera_height_mm": pose.height_mm,
        "lens": lens | {"k1": round(float(pose.k1), 4), "k2": round(float(pose.k2), 4)} if pose.k1 else None,
    }
    mm_per_px, squared = pose.height_mm / pose.focal_px, (np.hypot(*pose.centre_px) / pose.focal_px) ** 2
    bend_px = np.hypot(*pose.centre_px) * squared * (pose.k1 + pose.k2 * squared)
    fit_remedy = "Keep the target flat, or check the corners and the width."
    findings = [
        judged(
            "fit",
            f"The points fit to {error_px:.2f} pixels.",
            fit_remedy,
            warn=error_px > GOOD_FIT_PX,
            fail=error_px > WORST_FIT_PX,
            error_px=round(error_px, 2),
        ),
        Finding(
            "scale",
            "ok",
            f"{mm_per_px:.4f} mm a pixel. The view is {2 * half_mm:.0f} by {far_mm - near_mm:.0f} mm.",
            {"mm_per_px": round(mm_per_px, 5)},
        ),
        judged(
            "perspective",
            f"The camera is tilted by {pose.tilt_deg:.1f}°.",
            "Aim it straight down.",
            warn=pose.tilt_deg > 10,
            tilt_deg=round(pose.tilt_deg, 2),
        ),
        Finding(
            "lens",
            "ok",
            f"It moves the picture's corners by {abs(bend_px):.0f} pixels."
            if pose.k1
            else "Without the target, it is taken as true.",
        ),
    ]
    return Measurement({"belt": belt}, findings, _picture(frame_bgr, pose, half_mm, sides_mm, found_px), ["belt"])


def _picture(frame_bgr: Array, pose: Pose, half_mm: float, sides_mm: tuple[float, float], found_px: Array) -> Array:
    picture, thickness = frame_bgr.copy(), 1 + len(frame_bgr) // 700

    def line(
        start_mm: Sequence[float], end_mm: Sequence[float], colour_bgr: tuple[int, int, int], boldness: int
    ) -> None:
        points_px = pose.to_px(np.linspace(start_mm, end_mm, 30)).astype(np.int32)
        cv2.polylines(picture, [points_px], False, colour_bgr, boldness, cv2.LINE_AA)

    for x_mm in np.arange(-(half_mm // GRID_MM), half_mm // GRID_MM + 1) * GRID_MM:
        line((x_mm, sides_mm[0]), (x_mm, sides_mm[1]), GRID_BGR, 1)
    for side_mm, end_mm in zip(sides_mm, (-half_mm, half_mm), strict=True):
        line((-half_mm, side_mm), (half_mm, side_mm), REGION_BGR, thickness)
        line((end_mm, sides_mm[0]), (end_mm, sides_mm[1]), REGION_BGR, thickness)
    for x, y in np.rint(found_px).astype(int):
        cv2.circle(picture, (x, y), thickness + 1, FOUND_BGR, cv2.FILLED)
    start_px, end_px = pose.to_px(np.array([[0, 0], [half_mm / 3, 0]])).astype(int)
    cv2.arrowedLine(picture, start_px, end_px, REGION_BGR, 2 * thickness, cv2.LINE_AA)
    return picture
