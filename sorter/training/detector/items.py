"""Draws what rides on a belt: boxes with walls, bags, round things, rods and scraps; alone, touching and stacked."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.training.detector.prints import any_print, cardboard
from sorter.training.paint import (
    Shape,
    any_colour,
    blob,
    cloud,
    fill,
    grid,
    log_uniform,
    rectangle,
    rotation,
    soft_mask,
)

KINDS = {"box": 0.52, "bag": 0.14, "round": 0.14, "lump": 0.08, "rod": 0.08, "scrap": 0.04}
LAYOUTS = {"empty": 0.04, "cartons": 0.48, "few": 0.24, "crowd": 0.13, "lanes": 0.04, "huge": 0.07}
FACE_PX_PER_CELL = 1.5  # finer than the cells, so that print is aliased as it is by a camera


@dataclass(frozen=True)
class Item:
    kind: str
    size: Array  # in cells
    rim: Array  # round its own middle, not turned
    face: Array
    height: float  # 1 for the tallest that the camera is mounted for
    needs_shadow: bool  # it has the belt's colour, so nothing else would show it
    place: Array
    angle_rad: float = 0.0

    @property
    def base(self) -> Array:
        return np.asarray(self.rim @ rotation(self.angle_rad) + self.place)


class Cover(NamedTuple):
    numbers: Array  # each cell's item, counted from 1
    tops: Array  # 1 where that is its top


def new_item(rng: Generator, kind: str, length: float, widest: float, belt_colour: Array) -> Item:
    aspect = {"round": log_uniform(rng, 1, 1.7), "rod": rng.uniform(5, 18)}.get(kind, log_uniform(rng, 1, 3.3))
    size = np.array([max(length, rng.uniform(20, 110) * (kind == "rod")), np.clip(length / aspect, 3.5, widest)])
    rim = {
        "bag": lambda: blob(rng, size, rng.uniform(3, 10), rng.uniform(0.02, 0.12)),
        "round": lambda: blob(rng, size, 2, rng.uniform(0, 0.05)),
        "lump": lambda: blob(rng, size, 2, rng.uniform(0.1, 0.3)),
        "scrap": lambda: blob(rng, size, 2, 0.3)[:: rng.integers(5, 11)],
    }.get(kind, lambda: rectangle(size))()
    shape = (2 + int(size[1] * FACE_PX_PER_CELL), 2 + int(size[0] * FACE_PX_PER_CELL))
    is_faint = rng.random() < (0.06 if length < 13 else 0.36 if kind == "box" else 0.18)
    colour = any_colour(rng)
    look = rng.uniform(0.4 * (length > 130), 1)
    if is_faint:  # it has the belt's tint, as a shadow and a patch of light have too
        colour = belt_colour * np.exp(rng.normal(0, rng.choice([0.01, 0.25, 0.7], p=[0.42, 0.28, 0.3])))
        colour = (colour * np.exp(rng.normal(0, rng.choice([0.01, 0.08], p=[0.65, 0.35]), 3))).clip(8, 255)
        look = 1 if length < 130 and rng.random() < 0.45 else look
    if kind in ("box", "bag") and look < 0.66:
        face = any_print(rng, shape, colour)
    elif kind == "box" and look < (0.9 if length > 130 else 0.78):
        face = cardboard(rng, shape)
    else:
        face = colour * (1 + log_uniform(rng, 0.002, 0.04) * cloud(rng, shape, log_uniform(rng, 1, 30)))
        is_faint |= bool(np.abs(np.log((colour + 10) / (belt_colour + 10))).max() < 0.25)
    if kind == "box" and rng.random() < 0.09:  # a stripe of the belt's colour
        start = int(rng.uniform(0.15, 0.75) * shape[1])
        face[:, start : start + math.ceil(rng.uniform(0.03, 0.16) * shape[1])] = belt_colour
    face = _shaded(rng, face, kind)
    is_flat = kind in ("box", "scrap") and not is_faint and rng.random() < 0.15
    height = 0.0 if is_flat else rng.uniform(0.3, 1) * min(1, 0.3 + size[1] / 20)
    return Item(kind, size, rim, np.ascontiguousarray(face, np.float32), height, is_faint, np.zeros(2))


def _shaded(rng: Generator, face: Array, kind: str) -> Array:
    shape = face.shape[:2]
    x, y = (2 * axis / (side - 1) - 1 for axis, side in zip(grid(shape), shape[::-1], strict=True))
    if kind in ("round", "lump", "rod", "bag"):
        x, y = (0 if kind == "rod" else x + rng.normal(0, 0.2)), y + rng.normal(0, 0.2)
        off = x**4 + y**4 if kind == "bag" else x**2 + y**2
        face = face * (1.1 - rng.uniform(0.05, 0.65) * off.clip(0, 1.3))[..., None]
        face = face + (rng.choice([0, rng.uniform(0, 160)]) * np.exp(-off / log_uniform(rng, 0.01, 0.3)))[..., None]
    if kind in ("lump", "bag", "scrap") or (kind == "round" and rng.random() < 0.3):  # florets, creases, toppings
        bumps = cloud(rng, shape, log_uniform(rng, 2, 12), log_uniform(rng, 2, 12))
        face = face * (1.1 - rng.uniform(0.05, 0.4) * np.abs(bumps).clip(0, 2))
    if kind == "lump" and rng.random() < 0.5:  # a stalk
        face = np.where(
            (x + 0.3 * cloud(rng, shape, 8)[..., 0] > rng.uniform(0, 0.6))[..., None], any_colour(rng), face
        )
    if rng.random() < 0.2:  # glare on film
        glare = cloud(rng, shape, log_uniform(rng, 2, 40), log_uniform(rng, 2, 40)) - rng.uniform(0.3, 1.5)
        face = face + (glare * rng.uniform(0.5, 3)).clip(0, 1) * (270 - face)
    return face


def lay_items(rng: Generator, shape: Shape, belt_colour: Array) -> list[Item]:
    """In the order in which they are drawn."""
    layout = _pick(rng, LAYOUTS)
    if layout == "empty":
        return []
    kind, count = _pick(rng, KINDS), rng.integers(1, 5)
    if layout == "cartons":
        kind, length, count = "box", rng.uniform(30, 75), rng.integers(2, 6)
    elif layout == "few":
        length = log_uniform(rng, 5, 28) if rng.random() < 0.45 else rng.uniform(25, 85)
    elif layout == "huge":
        kind, length, count = "box" if rng.random() < 0.7 else kind, rng.uniform(0.6, 1.1) * shape[1], 1 + count // 4
        length *= rng.choice([1, 4])
    else:
        kind, length, count = "round" if rng.random() < 0.45 else kind, log_uniform(rng, 8, 36), rng.integers(5, 26)
    widest = rng.uniform(0.15 if length > 130 else 0.5, 0.85) * shape[0]
    first = new_item(rng, kind, length, widest, belt_colour)
    if layout == "lanes":
        return _in_lanes(rng, shape, first)
    wanted, are_alike = [first], rng.random() < (0.7 if layout == "crowd" else 0.15)
    for _ in range(count - 1):
        other_kind = kind if rng.random() < 0.7 else _pick(rng, KINDS)
        other_length = max(5, min(length, 62) * rng.uniform(0.25, 1.3))
        wanted.append(first if are_alike else new_item(rng, other_kind, other_length, widest, belt_colour))
    return _placed(rng, shape, wanted, stacked=0.17 * (layout != "crowd"))


def lay_close_calls(rng: Generator, shape: Shape, belt_colour: Array) -> list[Item]:
    """Cartons that lie apart. Some have a small, plain box against them, which could pass for a shadow or a wall."""
    items: list[Item] = []
    x = rng.uniform(-50, 50)
    while x < shape[1]:
        carton = new_item(rng, "box", rng.uniform(30, 70), 0.55 * shape[0], any_colour(rng))  # so none is faint
        angle_rad = rng.normal(0, 0.08) if rng.random() < 0.4 else rng.uniform(0, 7)
        along, across = np.ptp(carton.rim @ rotation(angle_rad), axis=0)
        y = shape[0] / 2 + rng.uniform(-1, 1) * max(0, 0.44 * shape[0] - across / 2)
        carton = replace(carton, place=np.array([x + along / 2, y]), angle_rad=angle_rad, height=rng.uniform(0.45, 1))
        if rng.random() < 0.3:
            size = rng.uniform((8, 8), (30, 22))
            tone = np.exp(rng.choice([-1, -1, 1]) * rng.uniform(0.25, 1.1) + rng.normal(0, 0.05, 3))
            face = np.full((4, 4, 3), (belt_colour * tone).clip(5, 255), np.float32)
            box = Item("box", size, rectangle(size), face, rng.uniform(0.15, 0.6) * carton.height, False, np.zeros(2))
            items.append(_against(rng, carton, box, is_stacked=False))
        items.append(carton)
        x += along + log_uniform(rng, 15, 130)
    return items


def _pick(rng: Generator, shares: dict[str, float]) -> str:
    return str(rng.choice(list(shares), p=list(shares.values())))


def _placed(rng: Generator, shape: Shape, wanted: list[Item], stacked: float) -> list[Item]:
    """Those that find room."""
    touching = rng.choice([0, 0.35, 0.85], p=[0.45, 0.3, 0.25])
    items: list[Item] = []
    taken = np.zeros(shape, np.uint8)
    for item in wanted:
        is_stacked = bool(items) and item.kind == "box" and rng.random() < stacked
        for _ in range(6):
            is_beside = bool(items) and rng.random() < touching
            if is_stacked or is_beside:
                item = _against(rng, items[rng.integers(len(items))], item, is_stacked)
            else:
                is_straight = rng.random() < (0.8 if item.size[0] > 90 else 0.3)
                angle_rad = rng.normal(0, 0.03) + 1.571 * (item.kind == "rod") if is_straight else rng.uniform(0, 7)
                spread = (1.1, 0.8) if item.size[0] < 30 else (1.1 if items else 0.7, 0.5)
                place = (0.5 + rng.uniform(-0.5, 0.5, 2) * spread) * shape[::-1]
                if rng.random() < (0.3 if items else 0.08):  # at an end, where only a wall or its shadow may show
                    place[0] = shape[1] / 2 + rng.choice([-1, 1]) * (
                        shape[1] / 2 + rng.uniform(-0.1, 0.7) * min(item.size[0], 80)
                    )
                if rng.random() < 0.2:  # along a side, where its top leans out over the rail
                    half_width = np.ptp((item.rim @ rotation(angle_rad))[:, 1]) / 2
                    room = max(0, rng.uniform(0.36, 0.5) * shape[0] - half_width)
                    place[1] = shape[0] / 2 + rng.choice([-1, 1]) * room
                item = replace(item, place=place, angle_rad=angle_rad)
            own = fill(np.zeros(shape, np.uint8), item.base, 1)
            allowed = 0.04 * own.sum() + 1.5 * item.size[1] * is_beside
            if is_stacked or np.count_nonzero(own & taken) <= allowed:
                items.append(item)
                taken |= own
                break
    return items


def _in_lanes(rng: Generator, shape: Shape, item: Item) -> list[Item]:
    """A belt that is never empty."""
    angle_rad = rng.choice([0, 1.571, rng.uniform(0, 7)])
    pitch = np.ptp(item.rim @ rotation(angle_rad), axis=0) * (rng.uniform(1.03, 1.7), rng.uniform(0.97, 1.4))
    lanes = min(int(rng.integers(1, 4)), max(1, int(shape[0] / pitch[1])))
    return [
        replace(
            item,
            place=np.array([x, shape[0] / 2 + lane * pitch[1]]) + rng.normal(0, 0.03, 2) * pitch,
            angle_rad=angle_rad,
        )
        for lane in np.arange(lanes) - (lanes - 1) / 2
        for x in np.arange(-rng.uniform(0, pitch[0]), shape[1] + pitch[0] / 2, pitch[0])
    ][:60]


def _against(rng: Generator, other: Item, item: Item, is_stacked: bool) -> Item:
    """Flat against it, or at an angle; touching, or nearly so; or on top of it and over its edge."""
    is_square = item.kind == other.kind == "box" and rng.random() < 0.65
    angle_rad = other.angle_rad + 1.571 * rng.choice([0, 0, 1]) if is_square else rng.uniform(0, 7)
    heading_rad = other.angle_rad + 1.571 * rng.integers(4) if is_square or other.kind == "box" else rng.uniform(0, 7)
    out, sideways = rotation(heading_rad)
    own_rim, other_rim = item.rim @ rotation(angle_rad), other.base - other.place
    own_reach = -(own_rim @ out).min()
    distance = (other_rim @ out).max() + own_reach + rng.choice([0, 0, rng.uniform(-1, 0), rng.uniform(0, 5)])
    if is_stacked:
        distance -= rng.uniform(0.8, 2.3) * own_reach
    slide = rng.choice([0, rng.uniform(-1, 1)], p=[0.2, 0.8]) * (other_rim @ sideways).max() * (other.kind == "box")
    height = max(item.height, 0.3) + other.height if is_stacked else item.height
    return replace(item, place=other.place + distance * out + slide * sideways, angle_rad=angle_rad, height=height)


def draw_items(rng: Generator, picture: Array, items: list[Item], hard_share: float = 0.33) -> Cover:
    """Draws them with their shadows. That share of lamps casts hard ones."""
    shape = picture.shape[:2]
    axis = np.array(shape[::-1]) / 2 + rng.normal(0, 6, 2)
    zoom = rng.uniform(0.04, 0.22)
    lean = rng.normal(0, 12, 2) * (rng.random() < 0.12)  # an oblique camera
    must_show = any(item.needs_shadow for item in items)
    lamps = [
        _Lamp(rng, must_show, hard_share)
        for _ in range(rng.choice([0, 1, 2, 3], p=[0.07, 0.78, 0.12, 0.03]) or must_show)
    ]
    for lamp in lamps:
        picture *= lamp.shade(shape, items)
    cover = Cover(np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))
    numbers = cover.numbers
    for number, item in enumerate(items, 1):
        if lamps and number > 1 and len(items) < 6 and item.height > items[number - 2].height:  # on lower items
            picture *= 1 + (numbers > 0)[..., None] * (
                lamps[0].shade(shape, [replace(item, height=item.height / 2)]) - 1
            )
        has_walls = item.kind == "box" and item.height > 0
        scale = 1 + zoom * item.height * has_walls
        middle = axis + (item.place - axis) * scale + lean * item.height * has_walls * min(1, item.size[1] / 25)
        turn = rotation(item.angle_rad) * scale
        top = item.rim @ turn + middle
        for side in range(4 * has_walls):
            ends = [side, (side + 1) % 4]
            if (item.base[ends].mean(axis=0) - item.place) @ (item.base[ends] - top[ends]).mean(axis=0) > 0:
                corners = np.vstack([top[ends], item.base[ends[::-1]]])
                rim = (item.face[:2], item.face[:, -2:], item.face[-2:], item.face[:, :2])[side]
                wall = item.face if rng.random() < 0.35 or lean.any() else rim.mean(axis=(0, 1), keepdims=True)
                _paste(
                    picture,
                    numbers,
                    number,
                    wall * rng.uniform(0.55 if lean.any() else 0.4, 0.85 if item.needs_shadow else 1.1),
                    corners,
                    corners,
                )
                fill(cover.tops, corners, 0)
        _paste(picture, numbers, number, item.face, rectangle(item.size) @ turn + middle, top)
        fill(cover.tops, top, 1)
        if rng.random() < 0.3:  # worn edges catch the light, and round ones lose it
            rim = cv2.polylines(np.zeros(shape, np.uint8), [np.rint(top).astype(np.int32)], True, (1,))
            picture[(rim > 0) & (numbers == number)] *= rng.uniform(0.55, 1.25)
    return cover


def _paste(picture: Array, numbers: Array, number: int, face: Array, corners: Array, outline: Array) -> None:
    rows, columns = face.shape[:2]
    source = np.array([[0, 0], [columns, 0], [0, rows]], np.float32) - 0.5
    warp = cv2.getAffineTransform(source, corners[[0, 1, 3]].astype(np.float32))
    laid = cv2.warpAffine(face, warp, picture.shape[1::-1], flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    mask = fill(np.zeros_like(numbers), outline, number)
    cv2.copyTo(laid, mask, picture)
    cv2.copyTo(mask, mask, numbers)


class _Lamp:
    def __init__(self, rng: Generator, must_show: bool, hard_share: float) -> None:
        if (kind := rng.random()) < hard_share:  # a single small lamp, or the sun
            reach, self._blur, left = rng.uniform(6, 50), log_uniform(rng, 0.1, 0.7), rng.uniform(0.22, 0.68)
        elif (
            kind < hard_share + 0.09 and not must_show
        ):  # a window, or the sheen that an item cuts off from a shiny belt
            reach, self._blur, left = rng.uniform(20, 90), rng.uniform(1.5, 8), rng.uniform(0.3, 0.8)
        else:
            reach, self._blur = log_uniform(rng, 3.5 if must_show else 2, 35), log_uniform(rng, 0.3, 3)
            left = rng.uniform(0.3, 0.8 if must_show else 0.9)
        self._reach = rotation(rng.uniform(0, 7))[0] * reach
        tint = rng.normal(0, 0.015, 3)
        if rng.random() < 0.4:  # another lamp, or the sky, fills it
            tint += rng.normal(0, 0.3) * np.array([1, rng.uniform(-0.5, 0.5), -1]) + rng.normal(0, 0.07, 3)
        self._loss = 1 - (left * np.exp(tint)).clip(0.1, 1).astype(np.float32)

    def shade(self, shape: Shape, items: list[Item]) -> Array:
        outlines = [np.vstack([item.base, item.base + self._reach * item.height]) for item in items if item.height]
        hulls = [cv2.convexHull(outline.astype(np.float32))[:, 0] for outline in outlines]
        return np.asarray(1 - soft_mask(shape, hulls, self._blur) * self._loss)
