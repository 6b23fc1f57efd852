"""Gives each tracked item its identification, from the crops that were taken of it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sorter.identify import limits
from sorter.identify.align import CORNERS, corners_of
from sorter.identify.artwork import hides_misprint, without_glare
from sorter.identify.opinion import Restoration
from sorter.identify.recognise import CropResult, Recogniser, identification_of
from sorter.identify.restore import Restored, best_of, restored
from sorter.identify.sizes import Scale, UsualSizes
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
    views: list[Restored] = field(default_factory=list)  # of its face, once it has failed the check for damage
    others: list[CropResult] = field(default_factory=list)  # of views that have no vote
    joined: int = 1  # how many views were last joined into one


class Identifier:
    def __init__(self, recogniser: Recogniser) -> None:
        self.recogniser = recogniser
        self._findings: dict[int, Findings] = {}  # by item
        self._sizes = UsualSizes()

    def examine(self, crop: Crop) -> Answer:
        if crop.number == 0 or crop.item_id not in self._findings:
            self._findings[crop.item_id] = Findings()
        findings = self._findings[crop.item_id]
        scale = Scale(*crop.sides_mm, crop.camera_height_mm) if crop.camera_height_mm else None
        first = result = self.recogniser.look(crop.image_bgr, scale)
        findings.results.append(result)
        is_face_to_blame = result.product is not None or result.margin < 0 or result.differing > 1  # and not its size
        if is_face_to_blame and identification_of(findings.results).product is None:
            result = self._second_look(crop, result, findings) or result
        results = findings.results
        # A poor outline can spoil one crop, so a name that only one of two gives goes to a third.
        is_agreed = len(results) > 1 and len({each.product is None for each in results}) == 1
        is_enough = (
            results[0].is_clear
            or (result is not first and len(self.recogniser.card.outputs[result.output].sizes_mm) == 1)
            or (is_agreed and not (result.product is None and findings.views))
        )
        return Answer(self._face_in(crop, result), result.product is not None, is_enough)

    def so_far(self, item_id: int, is_touching: bool) -> Identification | None:
        if item_id not in self._findings:
            return None
        return (
            Identification(None, Reason.TOUCHING) if is_touching else identification_of(self._findings[item_id].results)
        )

    def identified(self, item: TrackedItem) -> TrackedItem:
        """A reason that vision has given stands, whatever the item is."""
        results = self._findings.get(item.id, Findings()).results
        identification, reason = identification_of(results), item.identification.reason
        if not reason and identification.product and self._lies_on_something(results):
            reason = Reason.TOUCHING
        if reason:
            identification = replace(identification, product=None, reason=reason)
        return replace(item, identification=identification)

    def keep_only(self, item_ids: Collection[int]) -> None:
        self._findings = {item_id: each for item_id, each in self._findings.items() if item_id in item_ids}

    def _lies_on_something(self, results: list[CropResult]) -> bool:
        """It also learns the usual size, so ask once for each item."""
        sizes = [
            (each.scale, (each.product, each.template.aspect))
            for each in results
            if each.product and each.template and each.scale and each.correlation > limits.EXACT_FIT_CORRELATION
        ]
        return bool(sizes) and self._sizes.is_raised(*min(sizes))

    def _second_look(self, crop: Crop, first: CropResult, findings: Findings) -> CropResult | None:
        """Tries whether the outline, light or camera is to blame. With more tries, it must pass with ease."""
        # Restoring would wear a blemish away. If it is a glint, the next crops outvote it.
        if first.is_blemish and first.differing > 1:
            return None
        is_worth_it = first.reason is Reason.DAMAGED or crop.number == 1  # a stranger costs only one search
        if first.template and is_worth_it and first.correlation <= limits.GOOD_FIT_CORRELATION:
            fit = first.template.aligner.fit_around(
                crop.around(limits.MISSED_SHARE), crop.sides_mm[0] / crop.sides_mm[1]
            )
            if fit.correlation > max(first.correlation, limits.GOOD_FIT_CORRELATION):
                face_xy = corners_of(fit.warp)
                findings.others.append(self.recogniser.look(crop.face(face_xy).picture_bgr, in_haste=True))
                first = replace(first, face_xy=face_xy, correlation=fit.correlation)
        # Where all but the small print is right, only that needs another view.
        if first.differing <= limits.CLEAR_SHARE and not self._has_own_print(first, findings):
            return None
        if not (view := _restored(crop, first)):
            return None
        assert first.face_xy is not None
        scale = Scale(*crop.sides_of(first.face_xy), crop.camera_height_mm) if crop.camera_height_mm else None
        is_first = not findings.views
        findings.views.append(view)
        best = self._look_at_best(findings, scale)
        is_enough = best.passes_easily and self._has_own_print(first, findings)
        if is_first and not is_enough and best.reason is not Reason.UNKNOWN:
            earlier = [(each, self.recogniser.look(each.image_bgr, in_haste=True)) for each in crop.earlier_crops()]
            findings.others += [result for _, result in earlier]
            findings.views[:0] = filter(None, (_restored(*each) for each in earlier))
            best = self._look_at_best(findings, scale)
        if not (best.passes_easily and best.output == first.output and self._has_own_print(first, findings)):
            return None
        best = replace(best, face_xy=first.face_xy, correlation=first.correlation)
        findings.results = [best, *(each for each in findings.results if each.product)]
        return best

    def _look_at_best(self, findings: Findings, scale: Scale | None) -> CropResult:
        template = findings.views[-1].template
        same = [view for view in findings.views if view.template is template]
        spoilt = min((each.differing for each in findings.results if each.template is template), default=0)
        return self.recogniser.look(best_of(same), scale, in_haste=True, restored_as=Restoration(template, spoilt))

    def _has_own_print(self, first: CropResult, findings: Findings) -> bool:
        """A restored face is too coarse for small print. So a real view must show it, or all of them together."""
        own = [each for each in findings.results + findings.others if each.template is first.template]
        comparisons = [each.comparison for each in own if each.comparison]
        for each in (each for each in own if each.has_own_print):
            if not (each.comparison and hides_misprint(each.comparison, comparisons)):
                return True
        if len(comparisons) <= findings.joined:
            return False
        findings.joined = len(comparisons)
        joined = self.recogniser.look(without_glare(comparisons), in_haste=True)
        findings.others.append(replace(joined, comparison=None))
        return joined.has_own_print and joined.template is first.template

    def _face_in(self, crop: Crop, result: CropResult) -> Array | None:
        if result.comparison and result.comparison.is_sister and result.correlation > limits.GOOD_FIT_CORRELATION:
            return None  # its print may be laid out otherwise, so the fit says nothing of its outline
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


def _restored(crop: Crop, result: CropResult) -> Restored | None:
    """None if no template was found in the crop."""
    if result.template is None or result.face_xy is None or result.correlation <= limits.LEAST_CORRELATION:
        return None
    return restored(crop.face(result.face_xy), result.template)
