"""Takes sun, flicker, glare and a camera's trail out of a face, and leaves its damage in.

Damage rides with the carton. All the others fall on another part of the face in each view.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.align import SIZE_PX, shrunk
from sorter.identify.template import CLIPPED_LEVEL, SHADING, Template, difference, robust_weights
from sorter.records import Array
from sorter.vision.crop import Face
from sorter.vision.planes import SQUARE_3

SIDE_PX = 2 * SIZE_PX  # the network reads finer print than a template holds
GRID = np.s_[1::2, 1::2]  # of a template's pixels, to which the light is fitted


class Restored(NamedTuple):
    """One view of a face, laid as its template is and in its template's light."""

    template: Template
    picture_bgr: Array
    misfit: Array  # in grey levels, round each of the template's pixels


def restored(face: Face, template: Template) -> Restored:
    own_bgr = template.picture_bgr.astype(np.float32)
    seen_bgr, before_bgr = (
        cv2.resize(each, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA).astype(np.float32)
        for each in (face.picture_bgr, face.before_bgr)
    )
    lights = [cv2.resize(light, (SIZE_PX, SIZE_PX)) for light in face.lights]
    gain, trail, haze = _light_and_trail(own_bgr, shrunk(seen_bgr, SIZE_PX), shrunk(before_bgr, SIZE_PX), lights)
    if not 0 <= trail <= limits.MOST_TRAIL_SHARE:
        gain, trail, haze = _light_and_trail(own_bgr, shrunk(seen_bgr, SIZE_PX), 0 * own_bgr, lights)
    exposed_bgr = seen_bgr - trail * before_bgr
    relit_bgr = (exposed_bgr - haze) / cv2.resize(gain, (SIDE_PX, SIDE_PX))
    # A clipped highlight says only that the print is at least that bright, so any other view of it is better.
    is_clipped = exposed_bgr >= limits.NEARLY_CLIPPED_LEVEL * (1 - trail)
    made_up_bgr = (cv2.resize(own_bgr, (SIDE_PX, SIDE_PX)) - relit_bgr).clip(0) * is_clipped
    picture_bgr = (relit_bgr + made_up_bgr).astype(np.float32)
    misfit = difference(*(cv2.GaussianBlur(each, (3, 3), 0) for each in (own_bgr, shrunk(picture_bgr, SIZE_PX))))
    misfit += limits.CLIPPED_LEVELS * shrunk(is_clipped.mean(axis=2, dtype=np.float32), SIZE_PX)
    return Restored(template, picture_bgr, cv2.blur(misfit, (limits.PATCH_PX,) * 2))


def best_of(views: Sequence[Restored]) -> Array:
    """One crop, with each patch taken from the view in which it is most like the template."""
    choice = np.argmin([view.misfit for view in views], axis=0).repeat(2, axis=0).repeat(2, axis=1)
    square_bgr = np.take_along_axis(np.array([view.picture_bgr for view in views]), choice[None, ..., None], 0)[0]
    size_px = SIDE_PX, round(SIDE_PX * views[0].template.aspect)
    return np.asarray(cv2.resize(square_bgr.clip(0, 255).astype(np.uint8), size_px))


def _light_and_trail(
    own_bgr: Array, seen_bgr: Array, before_bgr: Array, lights: Sequence[Array]
) -> tuple[Array, float, float]:
    """The gain, the share of the last frame, and the haze.

    The belt shows where the light falls. The face shows how strong it is, in which colour, and how far its own
    height has shifted it.
    """
    light = np.prod(lights, axis=0)[..., None] if lights else np.ones((SIZE_PX, SIZE_PX, 1), np.float32)
    light /= np.median(light)
    terms = [SHADING]
    for log in map(np.log, lights):
        shifts = np.dstack([np.gradient(log, axis=axis) for axis in (0, 1)])[:, :, None].repeat(3, axis=2)
        terms += [(log - np.median(log))[..., None, None] * np.eye(3, dtype=np.float32), shifts]
    gains = np.concatenate(terms, axis=3) * light[..., None]
    own, seen, before = (cv2.blur(each, (3, 3))[GRID].ravel() for each in (own_bgr, seen_bgr, before_bgr))
    columns = np.column_stack([gains[GRID].reshape(len(own), -1) * own[:, None], before])
    level = float(np.median((seen + 5) / (own * light[GRID].repeat(3) + 5)))
    is_unclipped = cv2.dilate(seen_bgr, SQUARE_3)[GRID].ravel() < CLIPPED_LEVEL
    weights = robust_weights(columns, seen, level, is_unclipped)
    gain = (gains @ weights[:-2].astype(np.float32)).clip(0.25 * level, 4 * level)
    return gain, float(weights[-2]), float(weights[-1])
