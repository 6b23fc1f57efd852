"""Compares a crop with a taught face by model A's convolutions, which need no training at the site."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sorter.records import Array
from sorter.vision.detector import one_thread_session

INPUTS, OUTPUTS = ("pictures", "own"), ("descriptors", "summary", "logits")
CELL_PX, DESCRIPTORS, SUMMARY_SIZE = 8, 64, 128
FACE_CELLS = 144  # about as many pixels as model A's 100x100, in the shape of the face
SUMMARY_PX, WINDOW_PX = 96, 64
PROBE_SCALE = 20


class Cells(NamedTuple):
    """For each cell of the picture, the chance that it shows each of these."""

    same: Array
    other: Array  # print
    damage: Array
    label: Array
    hidden: Array  # by glare or a finger


class Description(NamedTuple):
    descriptors: Array
    summary: Array  # a unit vector, which is much the same at any angle


def face_size_px(aspect: float) -> tuple[int, int]:
    """The width and height at which a whole face is compared."""
    columns = max(3, round(math.sqrt(FACE_CELLS / aspect)))
    return CELL_PX * columns, CELL_PX * round(FACE_CELLS / columns)


def inputs_for(picture_bgr: Array, own: Array | None = None) -> dict[str, Array]:
    """`own` are the descriptors to compare it with."""
    if own is None:
        own = np.zeros((1, DESCRIPTORS, *(side // CELL_PX for side in picture_bgr.shape[:2])), np.float32)
    pictures = picture_bgr.clip(0, 255).astype(np.float32).transpose(2, 0, 1)[None]
    return dict(zip(INPUTS, (pictures, own), strict=True))


class Comparer:
    def __init__(self, network_onnx: bytes) -> None:
        self._session = one_thread_session(network_onnx)

    def describe(self, picture_bgr: Array) -> Description:
        descriptors, summary, _ = self._session.run(None, inputs_for(picture_bgr))
        return Description(descriptors, summary[0] / np.linalg.norm(summary))

    def summary_of(self, crop_bgr: Array) -> Array:
        return self.describe(cv2.resize(crop_bgr, (SUMMARY_PX, SUMMARY_PX), interpolation=cv2.INTER_AREA)).summary

    def compare(self, own: Description, seen_bgr: Array) -> Cells:
        """The crop must be laid on the taught face, and be in its light."""
        logits = self._session.run(None, inputs_for(seen_bgr, own.descriptors))[2][0]
        odds = np.exp(logits - logits.max(axis=0))
        return Cells(*(odds / odds.sum(axis=0)))

    def logits(self, pictures_bgr: Sequence[Array]) -> Array:
        """Figures that prove that this machine computes the network rightly."""
        return np.array([PROBE_SCALE * self.describe(each).summary for each in pictures_bgr])
