"""Labels and strips of tape that are stuck to the belt. They lie flat, and come round on every lap."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Camera, Scenario

Kind = Literal["label", "tape"]
SIZES_MM = {"label": ((70, 45), (160, 105)), "tape": ((120, 25), (400, 60))}  # the least and the most
COLOURS_BGR = {
    "label": [(240, 243, 244), (240, 243, 244), (70, 220, 245), (60, 140, 245)],
    "tape": [(85, 140, 185), (175, 172, 170), (40, 205, 235), (45, 45, 190), (170, 95, 35), (30, 30, 30)],
}
INK_BGR = (35, 32, 32)


@dataclass(frozen=True, slots=True)
class Mark:
    kind: Kind
    place_mm: float  # the belt position at which it is first under the camera; then again every `loop_mm`
    loop_mm: float
    across_mm: float
    size_mm: tuple[float, float]
    angle_rad: float
    colour_bgr: tuple[int, int, int]
    print_seed: int | None  # None if it is blank

    @property
    def reach_mm(self) -> float:
        """From its middle to its furthest corner, along the belt."""
        return (self.size_mm[0] * abs(math.cos(self.angle_rad)) + self.size_mm[1] * abs(math.sin(self.angle_rad))) / 2

    def distance_mm(self, place_mm: float) -> float:
        """Along the belt, from a place on any lap to the nearest part of this mark."""
        from_middle_mm = abs(math.remainder(place_mm - self.place_mm, self.loop_mm))
        return max(0.0, from_middle_mm - self.reach_mm)


def stick_marks(scenario: Scenario, rng: Generator) -> list[Mark]:
    belt, loop_mm, marks = scenario.belt, scenario.loop_mm, []
    kinds: dict[Kind, int] = {"label": belt.labels, "tape": belt.tapes}
    for kind, count in kinds.items():
        for _ in range(count):
            size_mm = rng.uniform(*SIZES_MM[kind])
            size_mm *= min(1, 0.8 * min(belt.width_mm, scenario.camera.view_mm) / np.hypot(*size_mm))
            room_mm = (belt.width_mm - np.hypot(*size_mm)) / 2
            is_printed = rng.random() < (0.8 if kind == "label" else 0.3)
            mark = Mark(
                kind=kind,
                place_mm=rng.uniform(0, loop_mm),
                loop_mm=loop_mm,
                across_mm=rng.uniform(-room_mm, room_mm),
                size_mm=(float(size_mm[0]), float(size_mm[1])),
                angle_rad=rng.uniform(0, 2 * math.pi),
                colour_bgr=COLOURS_BGR[kind][rng.integers(len(COLOURS_BGR[kind]))],
                print_seed=int(rng.integers(2**32)) if is_printed else None,
            )
            marks.append(mark)
    return marks


def draw_marks(loop_bgr: Array, marks: Sequence[Mark], camera: Camera) -> None:
    width_px, length_px = loop_bgr.shape[:2]
    for mark in marks:
        face_bgr = _face(mark, camera.px_per_mm)
        middle_px = (np.array(face_bgr.shape[1::-1]) - 1) / 2
        half_px = math.ceil(mark.reach_mm * camera.px_per_mm) + 2
        x = round((camera.size_px[0] - 1) / 2 - mark.place_mm * camera.px_per_mm)
        columns = np.arange(x - half_px, x + half_px + 1) % length_px  # it may lie across the loop's ends
        warp = cv2.getRotationMatrix2D(middle_px.tolist(), -math.degrees(mark.angle_rad), 1)
        warp[:, 2] += np.array([half_px, (width_px - 1) / 2 + mark.across_mm * camera.px_per_mm]) - middle_px
        size_px = (len(columns), width_px)
        cover = cv2.warpAffine(np.ones(face_bgr.shape, np.float32), warp, size_px)
        turned_bgr = cv2.warpAffine(face_bgr, warp, size_px, borderMode=cv2.BORDER_REPLICATE)
        loop_bgr[:, columns] = np.rint(cover * turned_bgr + (1 - cover) * loop_bgr[:, columns])


def _face(mark: Mark, px_per_mm: float) -> Array:
    length, width = (max(2, round(2 * side_mm)) for side_mm in mark.size_mm)  # drawn at 2 px to the mm
    face_bgr = np.full((width, length, 3), mark.colour_bgr, np.uint8)
    if mark.print_seed is not None:
        rng = np.random.default_rng(mark.print_seed)
        if mark.kind == "tape":
            ink_bgr = INK_BGR if max(mark.colour_bgr) > 100 else (230, 230, 230)
            cv2.putText(face_bgr, "FRAGILE  " * 6, (5, width * 3 // 4), cv2.FONT_HERSHEY_DUPLEX, width / 50, ink_bgr, 3)
        else:
            for share in (0.2, 0.4):
                text, start_px = f"LOT {rng.integers(10**7)}", (length // 12, round(share * width))
                cv2.putText(face_bgr, text, start_px, cv2.FONT_HERSHEY_SIMPLEX, width / 200, INK_BGR, 2)
            bars = face_bgr[width // 2 : width * 9 // 10, length // 12 : length * 11 // 12]
            bars[:, (rng.random(length) < 0.5).repeat(4)[: bars.shape[1]]] = INK_BGR
    size_px = [max(2, round(side_mm * px_per_mm)) for side_mm in mark.size_mm]
    return cv2.resize(face_bgr, size_px, interpolation=cv2.INTER_AREA)
