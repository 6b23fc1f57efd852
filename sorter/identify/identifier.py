"""Gives each tracked item its identification, from the crops that were taken of it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from sorter.identify import limits
from sorter.identify.align import CORNERS
from sorter.identify.recognise import CropResult, Recogniser, identification_of
from sorter.identify.sizes import Scale
from sorter.records import Array, Identification, Reason, TrackedItem
from sorter.vision.crop import Crop
from sorter.vision.view import cut_out


def _both_ends(*sizes: tuple[float, float]) -> list[Array]:
    return [np.asarray(CORNERS * size + corner, np.float32) for size in sizes for corner in (0, np.subtract(1, size))]


HALVES_XY, ENDS_XY = _both_ends((1, 0.5), (0.5, 1)), _both_ends((1, 0.4), (1, 0.6))


class Answer(NamedTuple):
    face_xy: Array | None  # where a known face lies in the crop, in shares of its sides
    is_named: bool
    is_enough: bool  # another crop would change nothing


@dataclass
class Findings:
    results: list[CropResult] = field(default_factory=list)
    faces_bgr: list[Array] = field(default_factory=list)  # turned as their template is, if they seem damaged
    has_company: bool = False  # a second look has shown more to the item than its face


class Identifier:
    def __init__(self, recogniser: Recogniser) -> None:
        self.recogniser = recogniser
        self._findings: dict[int, Findings] = {}  # by item

    def examine(self, crop: Crop) -> Answer:
        if crop.number == 0 or crop.item_id not in self._findings:
            self._findings[crop.item_id] = Findings()
        findings = self._findings[crop.item_id]
        scale = Scale(*crop.sides_mm, crop.camera_height_mm) if crop.camera_height_mm else None
        first = result = self.recogniser.look(crop.image_bgr, scale)
        findings.results.append(result)
        if result.product is None:
            result = self._second_look(crop, result, findings, scale)
        results = findings.results
        # A poor outline can spoil one crop, so a name that only one of two gives goes to a third.
        is_agreed = len(results) > 1 and len({each.product is None for each in results}) == 1
        is_enough = (
            results[0].is_clear
            or (result.passes_easily and result is not first)
            or (is_agreed and not (result.product is None and findings.faces_bgr))
        )
        return Answer(self._face_in(crop, result), result.product is not None, is_enough)

    def so_far(self, item_id: int) -> Identification | None:
        if (findings := self._findings.get(item_id)) is None:
            return None
        identification = identification_of(findings.results)
        return replace(identification, product=None, reason=Reason.TOUCHING) if findings.has_company else identification

    def identified(self, item: TrackedItem) -> TrackedItem:
        """A reason that vision has given stands, whatever the item is."""
        identification = self.so_far(item.id) or identification_of([])
        if reason := item.identification.reason:
            identification = replace(identification, product=None, reason=reason)
        return replace(item, identification=identification)

    def keep_only(self, item_ids: Collection[int]) -> None:
        self._findings = {item_id: each for item_id, each in self._findings.items() if item_id in item_ids}

    def _second_look(self, crop: Crop, first: CropResult, findings: Findings, scale: Scale | None) -> CropResult:
        """Tries whether the outline, light or camera is to blame. With more tries, it must pass with ease."""
        is_found = first.correlation > limits.LEAST_CORRELATION
        if first.face_xy is None or not (is_found or first.reason is Reason.DAMAGED):  # it is like no template
            return first
        restored = chain(self._recut(crop, first.face_xy) if is_found else (), self._restored(crop, first, scale))
        best = next((each for each in restored if each.passes_easily), None)
        if best is None and first.reason is Reason.DAMAGED:
            best = self._darkest(crop, first, findings, scale)
        if best is None or not best.passes_easily:
            return first
        findings.results = [best, *(each for each in findings.results if each.product)]
        return best

    def _recut(self, crop: Crop, face_xy: Array) -> Iterator[CropResult]:
        """Where the template was found, if the outline has missed a part of the face or taken in a wall."""
        if np.abs(np.abs(face_xy - 0.5) - 0.5).max() > limits.RECUT_SHARE:
            image_bgr, sides_mm = crop.recut(face_xy)
            scale = Scale(*sides_mm, crop.camera_height_mm) if crop.camera_height_mm else None
            yield replace(self.recogniser.look(image_bgr, scale, in_haste=True), face_xy=face_xy)

    def _restored(self, crop: Crop, first: CropResult, scale: Scale | None) -> Iterator[CropResult]:
        for image_bgr in crop.restored() if first.reason is Reason.DAMAGED or first.evidence.differences else ():
            yield self.recogniser.look(image_bgr, scale, in_haste=True)

    def _darkest(self, crop: Crop, result: CropResult, findings: Findings, scale: Scale | None) -> CropResult | None:
        """Glare and sunlight only add light, and move over the face as it rides. Damage stays where it is."""
        crops = [] if findings.faces_bgr else crop.earlier_crops()
        for each, seen in [(crop, result), *((each, self.recogniser.look(each.image_bgr)) for each in crops)]:
            if seen.passes_easily and seen.output == result.output:  # it needs no restoring, if the face is all of it
                findings.has_company |= each.spill(np.asarray(seen.face_xy), each.detection) > 1
                return None if findings.has_company else replace(seen, face_xy=CORNERS)
            if (
                seen.output == result.output
                and seen.face_xy is not None
                and seen.correlation > limits.LEAST_CORRELATION
            ):
                corners_px = seen.face_xy * np.array(each.image_bgr.shape[1::-1], np.float32) - 0.5
                findings.faces_bgr.append(cut_out(each.without_trail(), corners_px))
        if len(findings.faces_bgr) < 2:
            return None
        size_px = findings.faces_bgr[0].shape[1::-1]
        darkest_bgr = np.min([cv2.resize(each, size_px) for each in findings.faces_bgr], axis=0)
        return replace(self.recogniser.look(darkest_bgr, scale, in_haste=True), face_xy=result.face_xy)

    def _face_in(self, crop: Crop, result: CropResult) -> Array | None:
        if result.product or result.correlation > limits.GOOD_FIT_CORRELATION:
            return CORNERS if result.face_xy is None else result.face_xy
        if result.face_xy is not None and result.evidence.differences:  # it has one face's print, but fits it poorly
            is_found = result.correlation > limits.LEAST_CORRELATION
            return result.face_xy if is_found and crop.spill(result.face_xy, crop.detection) <= 1 else None
        if crop.number or result.reason is not Reason.UNKNOWN:
            return None
        # Two cartons that lie squarely together have the outline of one.
        size_px = np.array(crop.image_bgr.shape[1::-1], np.float32)
        is_long = crop.sides_mm[0] > limits.PAIR_ASPECT * crop.sides_mm[1]
        for part_xy in HALVES_XY + ENDS_XY * is_long:
            if self.recogniser.look(cut_out(crop.image_bgr, part_xy * size_px - 0.5), in_haste=True).margin >= 0:
                return part_xy
        return None
