"""Draws why a carton was rejected."""

import cv2
import numpy as np

from sorter.records import Array, Evidence

MARK_BGR = (255, 0, 255)  # cartons are seldom magenta


def draw_evidence(evidence: Evidence, height_px: int = 400) -> Array:
    """The crop, with a line round each place where it differs from a good carton."""
    height, width = evidence.crop_bgr.shape[:2]
    size_px = (max(1, round(height_px * width / height)), height_px)
    picture = cv2.resize(evidence.crop_bgr, size_px, interpolation=cv2.INTER_AREA)
    outlines_px = [np.rint(outline * size_px).astype(np.int32) for outline in evidence.differences]
    for colour, thickness in (((255, 255, 255), 4), (MARK_BGR, 2)):
        cv2.polylines(picture, outlines_px, True, colour, thickness, cv2.LINE_AA)
    return picture
