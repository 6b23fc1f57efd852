"""Draws one carton as a camera straight above the belt sees it: its shadow, its walls and its top."""

from dataclasses import dataclass

import cv2
import numpy as np

from sorter.files import read_picture
from sorter.records import Array
from sorter.sim.bags import bag_outline, draw_bag
from sorter.sim.carton import Carton
from sorter.sim.produce import as_ball, ball_mask, rounded
from sorter.sim.scenario import Camera, Scenario
from sorter.sim.wrap import ShrinkWrap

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

    def darken(self, frame: Array, at_px: Array) -> None:
        if found := self.overlap(frame, at_px):
            cv2.multiply(found[0], self.image[found[1]], found[0], 1 / 255)


class Sprite:
    """The top and the shadow keep their shapes as the carton rides, so each is drawn once."""

    def __init__(self, carton: Carton, scenario: Scenario) -> None:
        camera, px_per_mm = scenario.camera, scenario.camera.px_per_mm
        height_mm = carton.size_mm[2] / (1 if carton.is_box else 2)  # a ball or a bag is widest half way up
        self.carton, self._px_per_mm = carton, px_per_mm
        self._corners_px = carton.corners_mm() * px_per_mm
        self._base_zoom = camera.height_mm / (camera.height_mm - carton.base_mm)
        self._zoom = camera.height_mm / (camera.height_mm - carton.base_mm - height_mm)
        face_bgr = _printed(carton, scenario, px_per_mm * self._zoom)
        mask, outline_px = _shape(carton, face_bgr, self._corners_px)
        self._top, self._top_mask = _top(face_bgr, mask, self._corners_px * self._zoom)
        self._shadow = _shadow(outline_px, carton.base_mm * px_per_mm, height_mm * px_per_mm, camera)
        self._shadow_on_lower = None
        if carton.lies_on:
            scale = self._base_zoom
            self._shadow_on_lower = _shadow(outline_px * scale, 0, height_mm * px_per_mm * scale, camera)
        rims = (face_bgr[0], face_bgr[:, -1], face_bgr[-1], face_bgr[:, 0]) if carton.is_box else ()
        self._wall_colours = [np.median(rim, axis=0) for rim in rims]
        self._slant = np.array(camera.shadow_slant)
        self._wrap = None
        if carton.wrap_seed is not None:
            self._wrap = ShrinkWrap(self._top.image.shape[:2], carton, scenario)

    def draw_shadow(self, frame: Array, at_px: Array) -> None:
        self._shadow.darken(frame, at_px)

    def draw_body(self, frame: Array, at_px: Array, axis_px: Array, blur_px: int, upper: Sprite | None) -> None:
        """`upper` is the carton that lies on this one, and shades it."""
        base = self._corners_px + at_px
        top = axis_px + (base - axis_px) * self._zoom
        if self.carton.lies_on:
            base = axis_px + (base - axis_px) * self._base_zoom
        for side, colour in enumerate(self._wall_colours):
            ends = [side, (side + 1) % 4]
            outward = self._corners_px[ends].mean(axis=0)
            if outward @ (axis_px - base[side]) > 0:  # this wall faces the camera
                light = 0.6 - 0.15 * outward @ self._slant / np.hypot(*outward) / (np.hypot(*self._slant) or 1)
                wall = np.rint(np.vstack([base[ends], top[ends[::-1]]])).astype(np.int32)
                cv2.fillConvexPoly(frame, wall, list(colour * light))
        if found := self._top.overlap(frame, top.mean(axis=0)):
            image = self._top.image
            if self._wrap:
                image = self._wrap.on(image, float(at_px[0] - axis_px[0]))
            if upper:
                image = upper.shade_lower(image, self._top.middle_px)
            cv2.copyTo(image[found[1]], self._top_mask[found[1]], found[0])
            if blur_px > 1:
                cv2.blur(found[0], (blur_px, 1), found[0])

    def shade_lower(self, top_bgr: Array, middle_px: Array) -> Array:
        """The top of the carton that this one lies on, with this one's shadow on it."""
        carton, lower, shaded = self.carton, self.carton.lies_on, top_bgr.copy()
        if lower and self._shadow_on_lower:
            offset_mm = np.array([lower.place_mm - carton.place_mm, carton.across_mm - lower.across_mm])
            self._shadow_on_lower.darken(shaded, middle_px + offset_mm * self._px_per_mm * self._base_zoom)
        return shaded


def _printed(carton: Carton, scenario: Scenario, px_per_mm: float) -> Array:
    length_px, width_px = (max(2, round(side_mm * px_per_mm)) for side_mm in carton.size_mm[:2])
    if carton.bag_seed is not None:
        return draw_bag(length_px, width_px, carton.bag_seed)
    if carton.face is None:
        return np.full((width_px, length_px, 3), scenario.belt.colour_rgb[::-1], np.uint8)
    face_bgr = read_picture(carton.face)
    if face_bgr.shape[0] > face_bgr.shape[1]:
        face_bgr = cv2.rotate(face_bgr, cv2.ROTATE_90_COUNTERCLOCKWISE)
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


def _shape(carton: Carton, face_bgr: Array, corners_px: Array) -> tuple[Array, Array]:
    """Which of the face's pixels belong to the item, and its outline on the belt."""
    if carton.ball_seed is not None:
        return ball_mask(face_bgr), rounded(corners_px)
    if carton.bag_seed is None:
        return np.ones(face_bgr.shape[:2], np.uint8), corners_px
    outline, mask = bag_outline(carton.bag_seed), np.zeros(face_bgr.shape[:2], np.uint8)
    cv2.fillPoly(mask, [np.rint((outline + 1) / 2 * mask.shape[::-1] - 0.5).astype(np.int32)], 1)
    return mask, outline @ np.array([corners_px[1:3].mean(axis=0), corners_px[2:4].mean(axis=0)])


def _top(face_bgr: Array, face_mask: Array, corners_px: Array) -> tuple[Layer, Array]:
    middle_px = np.ceil(corners_px.max(axis=0)) + 4  # with room for motion blur
    size_px = [int(2 * half + 1) for half in middle_px]
    height, width = face_bgr.shape[:2]
    source = np.array([[0, 0], [width, 0], [width, height]], np.float32) - 0.5
    warp = cv2.getAffineTransform(source, (corners_px[:3] + middle_px).astype(np.float32))
    image = cv2.warpAffine(face_bgr, warp, size_px, borderMode=cv2.BORDER_REPLICATE)
    mask = cv2.warpAffine(face_mask, warp, size_px, flags=cv2.INTER_NEAREST)
    return Layer(image, middle_px), mask


def _shadow(corners_px: Array, base_px: float, height_px: float, camera: Camera) -> Layer:
    """The shadow of something `height_px` tall, on a surface `base_px` below it."""
    slant, top_px = np.array(camera.shadow_slant), base_px + height_px
    blur_px = max(1.0, camera.shadow_blur * top_px)
    outline = np.vstack([corners_px + slant * base_px, corners_px + slant * top_px])
    middle_px = np.ceil(3 * blur_px - outline.min(axis=0))
    width, height = (outline.max(axis=0) + middle_px + 3 * blur_px).astype(int)
    light = np.full((height, width), 255, np.uint8)
    cv2.fillConvexPoly(light, cv2.convexHull((outline + middle_px).astype(np.int32)), 255 * (1 - camera.shadow))
    grey = cv2.GaussianBlur(light, (0, 0), blur_px)
    channels = [cv2.convertScaleAbs(grey, None, tint, 255 * (1 - tint)) for tint in camera.shadow_tint_rgb[::-1]]
    return Layer(cv2.merge(channels), middle_px)
