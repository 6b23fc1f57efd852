"""The camera step: which cameras there are, and whether the picture is good enough."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from sorter.calibration.finding import Finding, Measurement, judged
from sorter.calibration.probe import frames_for
from sorter.config.station import StationConfig
from sorter.devices.aravis import library
from sorter.errors import BadInputError
from sorter.records import Array

SETTLE_S = 1.0  # for a camera's automatic exposure
GLARE_LEVEL, MOST_GLARE = 250, 0.005
DARKEST, MOST_CAST = 90, 0.12
WIDEST_EDGE = 0.004  # of the picture's longer side


def list_cameras() -> list[tuple[str, str]]:
    """Each one's source and name. Aravis asks for GigE cameras on every network."""
    found = [
        (f"/dev/{path.parent.name}", path.read_text().strip())
        for path in sorted(Path("/sys/class/video4linux").glob("*/name"))
    ]
    with suppress(BadInputError):
        aravis = library()[0]
        aravis.update_device_list()
        for index in range(aravis.get_n_devices()):
            is_gige = aravis.get_device_protocol(index) == "GigEVision"
            name = aravis.get_device_id(index)
            found.append((f"aravis://{aravis.get_device_address(index) if is_gige else name}", name))
    return found


def judge_picture(config: StationConfig) -> Measurement:
    """Best with the target, or a pale carton, in view. Of a second's frames, the one with most contrast counts."""
    frames_bgr = (frame.image_bgr for frame in frames_for(config, SETTLE_S))
    frame_bgr = max(frames_bgr, key=lambda picture: cv2.meanStdDev(picture[::8, ::8, 1])[1].item())
    grey, (height, width) = cv2.cvtColor(frame_bgr, cv2.COLOR_BGR2GRAY), frame_bgr.shape[:2]
    is_glare, bright = frame_bgr.min(axis=2) >= GLARE_LEVEL, float(np.quantile(grey, 0.99))
    findings = [
        Finding("picture", "ok", f"{width}x{height}.", {"size_px": [width, height]}),
        _focus(grey),
        judged(
            "exposure",
            f"The brightest parts are at {bright:.0f} of 255.",
            "Add light, or open the iris.",
            warn=bright < DARKEST,
            level_99=bright,
        ),
        judged(
            "glare",
            f"{is_glare.mean():.1%} of the picture is burnt out.",
            "Shorten the exposure, or light from the sides.",
            warn=float(is_glare.mean()) > MOST_GLARE,
            share=round(float(is_glare.mean()), 4),
        ),
        _white_balance(frame_bgr, grey, is_glare),
    ]
    return Measurement(
        {}, findings, _with_rulers(np.where(is_glare[..., None], np.array([255, 0, 255], np.uint8), frame_bgr))
    )


def _focus(grey: Array) -> Finding:
    """An edge's width is its height over its steepest slope."""
    reach = 1 + 2 * max(3, max(grey.shape) // 100)
    smooth = cv2.medianBlur(grey, 3)
    heights = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((reach, reach), np.uint8))
    slopes = cv2.dilate(
        cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)), np.ones((reach, reach), np.uint8)
    )
    is_edge = heights > max(30, heights.max() / 2)
    if not is_edge.any():
        return Finding("focus", "warn", "There is no clear edge to judge by. Lay the target or a carton in view.")
    width_px = float(np.median(heights[is_edge] / slopes[is_edge].clip(1)))
    is_soft = width_px > max(2.5, WIDEST_EDGE * max(grey.shape))
    return judged(
        "focus",
        f"Edges are {width_px:.1f} pixels wide.",
        "Focus at half the cartons' height.",
        warn=is_soft,
        edge_px=round(width_px, 1),
    )


def _white_balance(frame_bgr: Array, grey: Array, is_glare: Array) -> Finding:
    whitest = frame_bgr[(grey >= np.quantile(grey, 0.95)) & ~is_glare]
    blue, green, red = np.median(whitest, axis=0).clip(1) if len(whitest) else (1, 1, 1)
    text = f"In the brightest parts, red is {red / green:.2f} and blue {blue / green:.2f} of green."
    cast = float(max(abs(red / green - 1), abs(blue / green - 1)))
    return judged(
        "white balance",
        text,
        "If those are white, set the camera's white balance.",
        warn=cast > MOST_CAST,
        cast=round(cast, 2),
    )


def _with_rulers(picture: Array) -> Array:
    """To read the belt's corners off."""
    step_px, text_px = 100 * (1 + len(picture) // 1500), max(12, len(picture) // 50)
    lines = picture.copy()
    lines[::step_px], lines[:, ::step_px] = (255, 190, 90), (255, 190, 90)
    picture = cv2.addWeighted(picture, 0.5, lines, 0.5, 0)
    for place_px in range(step_px, max(picture.shape), step_px):
        for origin in ((place_px + 3, text_px), (3, place_px - 3)):
            cv2.putText(picture, str(place_px), origin, (0, 255, 255), cv2.FontFace("sans"), text_px)
    return picture
