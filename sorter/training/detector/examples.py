"""One training example: a belt with items, through a poor camera, beside a poor background; and the right answer."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.detector.belts import draw_belt
from sorter.training.detector.items import Cover, draw_items, lay_close_calls, lay_items
from sorter.training.paint import (
    Shape,
    any_colour,
    any_place,
    blob,
    cloud,
    grid,
    log_uniform,
    rectangle,
    rotation,
    shifted,
    soft_mask,
)
from sorter.vision.planes import NetworkInput

RIM_SHARE, RIM_CELLS = 0.33, (1.0, 5.0)  # an item's core is what lies this share of its half width inside its edge


class Example(NamedTuple):
    planes: Array  # the network's input
    answer: Array  # (rows, columns, 4): item, core, top, and each cell's weight in the loss


def draw_example(rng: Generator, shape: Shape, is_close_call: bool = False) -> Example:
    picture_bgr, background_bgr, gain_bgr, cover = draw_scene(rng, shape, is_close_call)
    return Example(NetworkInput(background_bgr).planes(picture_bgr, gain_bgr).stacked(), _answer(cover))


def draw_scene(rng: Generator, shape: Shape, is_close_call: bool = False) -> tuple[Array, Array, Array, Cover]:
    """The picture, the background, the gain between them as a station would guess it, and each cell's item.

    A close call has more of what is easily confused: plain boxes, hard shadows, sun, trails and splices.
    """
    colour, has_background = any_colour(rng) * rng.uniform(0.6, 0.95), rng.random() < 0.95
    if is_close_call and rng.random() < 0.5:
        colour = np.asarray(log_uniform(rng, 16, 230) * np.exp(rng.normal(0, 0.05, 3)).astype(np.float32))
    picture, background = draw_belt(rng, shape, colour, has_background)
    if is_close_call and rng.random() < 0.3:
        picture = _spliced(rng, picture)
    if rng.random() < 0.5:  # a shiny belt mirrors the lamps
        sheen = _sheen(rng, shape)
        picture, background = picture + sheen * rng.uniform(0.8, 1.2), background + sheen
    bare = picture.copy()
    items = (lay_close_calls if is_close_call else lay_items)(rng, shape, colour)
    cover = draw_items(rng, picture, items, 0.55 if is_close_call else 0.33)
    if all(item.size[0] < 0.7 * shape[1] for item in items):  # the ghost of a longer one would be the item itself
        background = _haunted(rng, background, picture - bare, colour, is_busy=len(items) > 8)
    if rng.random() < (0.3 if is_close_call else 0.14):  # temporal denoising leaves a faint copy of the last frame
        picture = picture + rng.uniform(0.05, 0.32) * (shifted(picture - bare, -rng.uniform(2, 14), 0) + bare - picture)
    light = np.exp(rng.uniform(0, 0.3) * cloud(rng, shape, 150))
    if rng.random() < 0.12:
        light = light * _sun(rng, shape)
    picture, background = picture * light * _passing_light(rng, shape), background * light
    if is_close_call and rng.random() < 0.2:  # the sun has just come out
        picture = picture * _sun(rng, shape, rng.uniform(0.6, 2.5))
    if rng.random() < 0.08:  # the sun has moved on
        background = background * _sun(rng, shape)
    if rng.random() < 0.3:  # the camera sways
        sway = log_uniform(rng, 0.3, 4)
        warp: Array = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), rng.normal(0, 0.4 * sway), 1)
        warp[:, 2] += rng.normal(0, sway, 2)
        background = cv2.warpAffine(background.astype(np.float32), warp, shape[::-1], borderMode=cv2.BORDER_REFLECT)
    exposure = 1.0 if rng.random() < 0.88 else log_uniform(rng, 0.2, 1.6)
    gain_bgr = np.exp(rng.normal(0, 0.03, 3)) * (
        1 if rng.random() < 0.8 else log_uniform(rng, 0.15 / min(exposure, 1), 1.8)
    )
    picture_bgr, background_bgr = _through_camera(
        rng, picture * (exposure * gain_bgr), background * exposure, cover.numbers
    )
    if not has_background:
        background_bgr[:] = np.median(picture_bgr[::4, ::4], axis=(0, 1)) / gain_bgr
    misjudged = np.exp(rng.normal(0, rng.choice([0.02, 0.06, 0.2], p=[0.7, 0.24, 0.06])) + rng.normal(0, 0.015, 3))
    return picture_bgr, background_bgr, gain_bgr * misjudged, cover


def _spliced(rng: Generator, picture: Array) -> Array:
    """Where its ends are joined, a belt has no hinges or holes from side to side."""
    start, plain = rng.integers(picture.shape[1]), cv2.morphologyEx(picture, cv2.MORPH_CLOSE, np.ones((1, 7), np.uint8))
    band = np.s_[:, start : start + rng.integers(4, 24)]
    picture[band] = plain[band]
    return picture


def _sheen(rng: Generator, shape: Shape) -> Array:
    x, y = grid(shape)
    (middle_x, middle_y), (along, across) = any_place(rng, shape), (log_uniform(rng, 4, 80) for _ in range(2))
    spot = np.exp(-(((x - middle_x) / along) ** 2) - ((y - middle_y) / across) ** 2)
    return np.asarray(log_uniform(rng, 8, 150) * spot[..., None], np.float32)


def _sun(rng: Generator, shape: Shape, penumbra: float | None = None) -> Array:
    size = np.array([log_uniform(rng, 12, 200), log_uniform(rng, 8, 70)])
    outline = rectangle(size) if rng.random() < 0.7 else blob(rng, size, 2, 0.2)
    # It comes from afar, so its edge is softer than an item's.
    patch = soft_mask(
        shape, [outline @ rotation(rng.uniform(0, 7)) + any_place(rng, shape)], penumbra or log_uniform(rng, 0.9, 6)
    )
    return np.asarray(1 + patch * rng.uniform(0.15, 1.3) * np.array([rng.uniform(0.5, 0.9), rng.uniform(0.82, 1), 1]))


def _passing_light(rng: Generator, shape: Shape) -> Array:
    """What the background knows nothing of: flicker, someone's shadow, and sun that has just come out."""
    light: Array = np.exp(
        rng.choice([0.01, 0.05, 0.2], p=[0.5, 0.35, 0.15]) * cloud(rng, shape, log_uniform(rng, 25, 120))
    )
    if rng.random() < 0.16:
        _, y = grid(shape, rng.choice([0, 0, 1.571, rng.uniform(0, 7)]).item())
        wave = np.sin(y * 6.283 / log_uniform(rng, 8, 150) + rng.uniform(0, 7)) * rng.choice([1, 1, 4])
        light = light * (1 + rng.uniform(0.04, 0.3) * wave.clip(-1, 1))[..., None]
    return light * _sun(rng, shape) if rng.random() < 0.1 else light


def _haunted(rng: Generator, background: Array, items: Array, belt_colour: Array, is_busy: bool) -> Array:
    """A background that was learned on a busy belt holds ghosts of items. `items` is their difference from the belt."""
    kind = rng.random()
    if kind < (0.45 if is_busy else 0.07):  # the median over a long or a short stretch of this very traffic
        reach = rng.choice([items.shape[1], rng.integers(12, 50)])
        shifts = rng.integers(-reach, reach, 5)
        ghosts = np.sort([np.roll(items, shift, axis=1) for shift in shifts], axis=0)[2]
        return np.asarray(background + cv2.blur(ghosts, (int(rng.choice([3, 9, 31])), 1)))
    if kind > 0.85:
        other = background.copy()
        draw_items(rng, other, lay_items(rng, other.shape[:2], belt_colour)[:5])
        ghosts = cv2.blur(other - background, (int(rng.choice([1, 1, 7, 41])), 1))
        return np.asarray(background + min(1, log_uniform(rng, 0.08, 1.6)) * ghosts)
    return background


def _through_camera(rng: Generator, picture: Array, background: Array, numbers: Array) -> tuple[Array, Array]:
    picture, background = (np.ascontiguousarray(each, np.float32).clip(0, 255) for each in (picture, background))
    shape = picture.shape[:2]
    if rng.random() < 0.08:
        _burn_in_lines(rng, picture, background, numbers)
    for _ in range(rng.integers(1, 15) if rng.random() < 0.12 else 0):  # dust
        cv2.circle(
            picture,
            any_place(rng, shape).astype(int).tolist(),
            int(rng.random() < 0.3),
            [rng.uniform(150, 255)] * 3,
            -1,
        )
    if rng.random() < 0.45:
        blur = log_uniform(rng, 0.3, 1.1)
        picture = cv2.GaussianBlur(picture, (0, 0), blur * rng.choice([1, 1, 1, 2.5]), sigmaY=blur)
        background = cv2.GaussianBlur(background, (0, 0), blur)
    noise = log_uniform(rng, 0.4, 7) * rng.standard_normal((*shape, rng.choice([1, 3])), np.float32)
    if rng.random() < 0.25:
        noise = noise + log_uniform(rng, 1, 7) * cloud(rng, shape, log_uniform(rng, 1.5, 8), channels=3)
    if rng.random() < 0.15:  # a video codec smooths the noise away, and leaves patches that are a little off
        patches = cloud(rng, shape, log_uniform(rng, 4, 30), log_uniform(rng, 4, 30), channels=3)
        noise = 0.1 * noise + rng.uniform(0.5, 2.5) * np.rint(0.7 * patches + patches[..., :1])
    picture_bgr = (picture + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.25:
        packed = cv2.imencode(".jpg", picture_bgr, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))])[1]
        picture_bgr = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return picture_bgr, (background + rng.uniform(0.1, 0.4) * noise[::-1, ::-1]).clip(0, 255)


def _burn_in_lines(rng: Generator, picture: Array, background: Array, numbers: Array) -> None:
    """Wires, and what a recorder draws: lines that stand, and frames that follow the items."""
    colour = (255.0 * rng.permutation([1, 0, int(rng.integers(2))])).tolist()
    for _ in range(rng.integers(0, 3)):
        x, width = int(rng.integers(picture.shape[1])), int(rng.integers(1, 3))
        ends = (x, 0), (x + int(rng.normal(0, 8)), picture.shape[0])
        for each in (picture, background):
            cv2.line(each, *ends, colour, width)
    for number in range(1, numbers.max() + 1) if rng.random() < 0.6 else ():
        x, y, width, height = cv2.boundingRect((numbers == number).view(np.uint8))
        out = rng.integers(0, 4, 4).tolist()
        cv2.rectangle(picture, (x - out[0], y - out[1]), (x + width + out[2], y + height + out[3]), colour)


def _answer(cover: Cover) -> Array:
    numbers = cover.numbers
    core, weight = np.zeros_like(numbers), np.ones(numbers.shape, np.float32)
    near = np.zeros_like(numbers)  # how many items each cell is close to
    for number in range(1, numbers.max() + 1):
        own = (numbers == number).view(np.uint8)
        if area := cv2.countNonZero(own):
            depth = cv2.distanceTransform(own, cv2.DIST_L2, 3)
            core |= depth > np.clip(RIM_SHARE * depth.max(), *RIM_CELLS)
            around = cv2.dilate(own, np.ones((7, 7), np.uint8))
            near += around
            np.maximum(weight, around * np.float32(np.clip(25 / area**0.5, 1.5, 4)), out=weight)  # a small item counts
    return np.dstack([numbers > 0, core, cover.tops, np.rint(2 * (weight + 3 * (near > 1)))]).astype(np.uint8)
