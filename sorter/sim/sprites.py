"""Draws one carton as a camera straight above the belt sees it: its shadow, its walls and its top."""

from dataclasses import dataclass

import cv2
import numpy as np

from sorter.records import Array
from sorter.sim.feed import Carton
from sorter.sim.produce import as_ball, ball_mask, rounded
from sorter.sim.scenario import Scenario

LIGHT_SLANT = np.array([0.14, 0.2])  # how far a shadow falls for each mm of height
PENUMBRA = 0.035  # its blur for each mm of height
STRIPE_SHARE = 0.08


@dataclass(frozen=True)
class Layer:
    """A picture, and where the carton's middle lies in it."""

    image: Array
    middle_px: Array

    def overlap(self, frame: Array, at_px: Array) -> tuple[Array, tuple[slice, slice]] | None:
        """The part of the frame that it covers with its middle at `at_px`, and the same part of the layer."""
        left, top = (round(value) for value in at_px - self.middle_px)
        x0, x1 = max(left, 0), min(left + self.image.shape[1], frame.shape[1])
        y0, y1 = max(top, 0), min(top + self.image.shape[0], frame.shape[0])
        if x0 >= x1 or y0 >= y1:
            return None
        return frame[y0:y1, x0:x1], (slice(y0 - top, y1 - top), slice(x0 - left, x1 - left))


class Sprite:
    """The top and the shadow keep their shapes as the carton rides, so each is drawn once."""

    def __init__(self, carton: Carton, face_bgr: Array, scenario: Scenario) -> None:
        is_round = carton.ball_seed is not None
        camera, height_mm = scenario.camera, carton.size_mm[2] / (2 if is_round else 1)  # a ball is widest half way up
        self.carton = carton
        self._corners_px = carton.corners_mm() * camera.px_per_mm
        self._zoom = camera.height_mm / (camera.height_mm - height_mm)
        face_bgr = _printed(face_bgr, carton, scenario, camera.px_per_mm * self._zoom)
        mask = ball_mask(face_bgr) if is_round else np.ones(face_bgr.shape[:2], np.uint8)
        self._top, self._top_mask = _top(face_bgr, mask, self._corners_px * self._zoom)
        outline_px = rounded(self._corners_px) if is_round else self._corners_px
        self._shadow = _shadow(outline_px, height_mm * camera.px_per_mm, camera.shadow)
        rims = () if is_round else (face_bgr[0], face_bgr[:, -1], face_bgr[-1], face_bgr[:, 0])
        self._wall_colours = [np.median(rim, axis=0) for rim in rims]

    def draw_shadow(self, frame: Array, at_px: Array) -> None:
        if found := self._shadow.overlap(frame, at_px):
            cv2.multiply(found[0], self._shadow.image[found[1]], found[0], 1 / 255)

    def draw_body(self, frame: Array, at_px: Array, axis_px: Array, blur_px: int) -> None:
        base = self._corners_px + at_px
        top = axis_px + (base - axis_px) * self._zoom
        for side, colour in enumerate(self._wall_colours):
            ends = [side, (side + 1) % 4]
            outward = self._corners_px[ends].mean(axis=0)
            if outward @ (axis_px - base[side]) > 0:  # this wall faces the camera
                light = 0.6 - 0.15 * outward @ LIGHT_SLANT / np.hypot(*outward) / np.hypot(*LIGHT_SLANT)
                wall = np.rint(np.vstack([base[ends], top[ends[::-1]]])).astype(np.int32)
                cv2.fillConvexPoly(frame, wall, list(colour * light))
        if found := self._top.overlap(frame, top.mean(axis=0)):
            cv2.copyTo(self._top.image[found[1]], self._top_mask[found[1]], found[0])
            if blur_px > 1:
                cv2.blur(found[0], (blur_px, 1), found[0])


def _printed(face_bgr: Array, carton: Carton, scenario: Scenario, px_per_mm: float) -> Array:
    if face_bgr.shape[0] > face_bgr.shape[1]:
        face_bgr = cv2.rotate(face_bgr, cv2.ROTATE_90_COUNTERCLOCKWISE)
    length_px, width_px = (max(2, round(side_mm * px_per_mm)) for side_mm in carton.size_mm[:2])
    smoothly = cv2.INTER_AREA if length_px < face_bgr.shape[1] else cv2.INTER_LINEAR
    face_bgr = cv2.resize(face_bgr, (length_px, width_px), interpolation=smoothly)
    if carton.ball_seed is not None:
        face_bgr = as_ball(face_bgr, carton.ball_seed)
    if carton.damage:
        face_bgr = carton.damage.on(face_bgr)
    if carton.stripe_at is not None:
        start_px = round(carton.stripe_at * length_px)
        face_bgr[:, start_px : start_px + round(STRIPE_SHARE * length_px)] = scenario.belt.colour_rgb[::-1]
    return face_bgr


def _top(face_bgr: Array, face_mask: Array, corners_px: Array) -> tuple[Layer, Array]:
    middle_px = np.ceil(corners_px.max(axis=0)) + 4  # with room for motion blur
    size_px = [int(2 * half + 1) for half in middle_px]
    height, width = face_bgr.shape[:2]
    source = np.array([[0, 0], [width, 0], [width, height]], np.float32) - 0.5
    warp = cv2.getAffineTransform(source, (corners_px[:3] + middle_px).astype(np.float32))
    image = cv2.warpAffine(face_bgr, warp, size_px, borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.warpAffine(face_mask, warp, size_px, flags=cv2.INTER_NEAREST)
    return Layer(image, middle_px), mask


def _shadow(corners_px: Array, height_px: float, depth: float) -> Layer:
    blur_px = max(1.0, PENUMBRA * height_px)
    outline = np.vstack([corners_px, corners_px + LIGHT_SLANT * height_px])
    middle_px = np.ceil(3 * blur_px - outline.min(axis=0))
    width, height = (outline.max(axis=0) + middle_px + 3 * blur_px).astype(int)
    light = np.full((height, width), 255, np.uint8)
    cv2.fillConvexPoly(light, cv2.convexHull((outline + middle_px).astype(np.int32)), 255 * (1 - depth))
    return Layer(cv2.cvtColor(cv2.GaussianBlur(light, (0, 0), blur_px), cv2.COLOR_GRAY2BGR), middle_px)
