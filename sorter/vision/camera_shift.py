"""Notices a camera that was knocked or has lost its focus, from fixed things beside the belt."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sorter.faults import Fault
from sorter.records import Array
from sorter.vision import limits
from sorter.vision.view import BeltView

WORKING_PX = 640  # the belt's length, in the reduced picture in which everything here is measured
HALF_PX = 10  # of a landmark's patch


@dataclass(frozen=True)
class Landmarks:
    places_px: Array  # (n, 2), in the reduced picture
    patches: Array  # (n, side, side)
    slack_px: int

    @cached_property
    def sharpnesses(self) -> list[float]:
        return [_sharpness(patch) for patch in self.patches]


class CameraShiftMonitor:
    """Learns its landmarks while the first stretch of belt goes by, unless it is given them."""

    def __init__(self, view: BeltView, landmarks: Landmarks | None) -> None:
        self.landmarks = landmarks
        self._view = view
        self._step = max(1, round(view.length_mm / view.mm_per_px / WORKING_PX))
        self._pictures: list[Array] = []
        self._sampled_at_mm = self._checked_at_mm = -np.inf
        self._turn = self._failed_checks = self._looks = self._tries = 0

    @property
    def is_blind_to_knocks(self) -> bool:
        return self.landmarks is not None and not len(self.landmarks.patches)

    def check(self, frame_bgr: Array, belt_mm: float) -> Fault | None:
        if self.landmarks is None:
            self._learn(frame_bgr, belt_mm)
            return None
        self._looks += 1
        has_travelled = abs(belt_mm - self._checked_at_mm) >= limits.SHIFT_CHECK_VIEWS * self._view.length_mm
        if not (self._failed_checks or has_travelled or self._looks >= limits.SHIFT_CHECK_LOOKS):
            return None
        self._looks, self._checked_at_mm = 0, belt_mm
        trouble = self._trouble(frame_bgr, self.landmarks)
        self._failed_checks = self._failed_checks + 1 if trouble else 0
        return trouble if self._failed_checks >= limits.LOOKS_TO_BELIEVE else None

    def _trouble(self, frame_bgr: Array, landmarks: Landmarks) -> Fault | None:
        """Cartons and people hide some landmarks, so a few in place are enough."""
        count, in_place, sharp = len(landmarks.patches), 0, 0
        side = (2 * HALF_PX + 4 * landmarks.slack_px + 1) * self._step
        for _ in range(count):
            self._turn = (self._turn + 1) % count
            (x, y), patch = landmarks.places_px[self._turn].tolist(), landmarks.patches[self._turn]
            area_bgr = _around(frame_bgr, (x + 0.5) * self._step - 0.5, (y + 0.5) * self._step - 0.5, side)
            if (found := _find(patch, self._reduced(area_bgr), landmarks.slack_px)) is not None:
                in_place += 1
                sharp += _sharpness(found) > limits.BLURRED_SHARE * landmarks.sharpnesses[self._turn]
                if sharp == limits.WITNESSES:
                    return None
        if count == 0:
            return None
        return Fault.OUT_OF_FOCUS if in_place >= limits.WITNESSES else Fault.CAMERA_MOVED

    def _reduced(self, picture_bgr: Array) -> Array:
        height, width = (side // self._step for side in picture_bgr.shape[:2])
        grey = cv2.cvtColor(picture_bgr[: height * self._step, : width * self._step], cv2.COLOR_BGR2GRAY)
        return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)

    def _learn(self, frame_bgr: Array, belt_mm: float) -> None:
        if abs(belt_mm - self._sampled_at_mm) < limits.LANDMARK_EVERY_VIEWS * self._view.length_mm:
            return
        self._sampled_at_mm, picture = belt_mm, self._reduced(frame_bgr)
        self._pictures = [*(each for each in self._pictures if each.shape == picture.shape), picture]
        if len(self._pictures) < limits.LANDMARK_FRAMES:
            return
        usual = _median(self._pictures)
        beside: Array = np.full(usual.shape, 255, np.uint8)
        cv2.fillPoly(beside, [np.rint(self._view.outline_px() / self._step).astype(np.int32)], 0)
        beside = cv2.erode(beside, np.ones((2 * HALF_PX + 1,) * 2, np.uint8))
        corners = cv2.goodFeaturesToTrack(usual, 3 * limits.MOST_LANDMARKS, 0.1, 3 * HALF_PX, mask=beside, blockSize=5)
        self.landmarks = self._steady(
            usual, np.zeros((0, 2)) if corners is None else corners[:, 0], limits.CORNER_SLACK_PX
        )
        if not len(self.landmarks.patches):
            along_mm = np.linspace(-0.42, 0.42, limits.MOST_LANDMARKS // 2) * self._view.length_mm
            edges_mm = np.array([(x, side * self._view.width_mm / 2) for x in along_mm for side in (-1, 1)])
            self.landmarks = self._steady(usual, self._view.to_px(edges_mm) / self._step, limits.EDGE_SLACK_PX)
        self._pictures, self._tries = [], self._tries + 1
        if (
            not len(self.landmarks.patches)
            and usual.max() < limits.LANDMARK_LIGHT_LEVEL
            and self._tries < limits.DARK_TRIES
        ):
            self.landmarks = None  # the lamps may come on yet

    def _steady(self, usual: Array, candidates_px: Array, slack_px: int) -> Landmarks:
        """Those that were in their place in most of the pictures, or none if they are too few."""
        side, places, patches = 2 * HALF_PX + 4 * slack_px + 1, [], []
        for x, y in np.rint(candidates_px).astype(int):
            if not (0 <= x < usual.shape[1] and 0 <= y < usual.shape[0]):
                continue
            patch, areas = _around(usual, x, y, 2 * HALF_PX + 1), [_around(each, x, y, side) for each in self._pictures]
            if (
                patch.std() >= limits.LANDMARK_CONTRAST_LEVELS
                and sum(_find(patch, area, slack_px) is None for area in areas) <= 2
            ):
                places.append((x, y))
                patches.append(patch)
        count = min(len(places), limits.MOST_LANDMARKS) if len(places) >= limits.FEWEST_LANDMARKS else 0
        return Landmarks(np.array(places[:count]), np.array(patches[:count]), slack_px)


def _around(picture: Array, x: float, y: float, side: int) -> Array:
    return cv2.getRectSubPix(picture, (side, side), (float(x), float(y)))


def _median(pictures: list[Array]) -> Array:
    """By a sorting network of whole pictures, which is many times quicker than numpy's median."""
    ranked = list(pictures)
    for end in range(len(ranked) - 1, len(ranked) // 2 - 1, -1):
        for index in range(end):
            ranked[index : index + 2] = cv2.min(*ranked[index : index + 2]), cv2.max(*ranked[index : index + 2])
    return ranked[len(ranked) // 2]


def _find(patch: Array, area: Array, slack_px: int) -> Array | None:
    """The patch as it looks now, if it lies within the slack of the area's middle."""
    match = cv2.matchTemplate(area, patch, cv2.TM_CCOEFF_NORMED)
    _, best_near, _, (x, y) = cv2.minMaxLoc(match[slack_px:-slack_px, slack_px:-slack_px])
    if best_near < max(limits.LANDMARK_CORRELATION, match.max() - 0.03):
        return None
    return area[y + slack_px : y + slack_px + len(patch), x + slack_px : x + slack_px + len(patch)]


def _sharpness(patch: Array) -> float:
    """Its steepest slope against its contrast, so that the light does not matter."""
    darkest, brightest, _, _ = cv2.minMaxLoc(patch)
    return float(
        cv2.morphologyEx(patch, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)).max() / (brightest - darkest + 1)
    )
