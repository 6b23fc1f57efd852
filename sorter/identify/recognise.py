"""Names a carton, or says why not. Both kinds of model give an opinion, and the same rules decide on it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.identify import limits
from sorter.identify.align import SIZE_PX, corners_of
from sorter.identify.artwork import Comparison
from sorter.identify.background import outline_in, part_of
from sorter.identify.limits import GOOD_FIT_CORRELATION
from sorter.identify.model import Model
from sorter.identify.opinion import Namer, Opinion, Restoration
from sorter.identify.preprocess import long_side_up, upright
from sorter.identify.quick import QuickNamer
from sorter.identify.sizes import Scale, product_of_size
from sorter.identify.template import Match, Template
from sorter.identify.trained import TrainedNamer
from sorter.records import Array, Evidence, Identification, Reason

GOOD = "good"  # what a damage model must call a carton


@dataclass(frozen=True, slots=True)
class CropResult:
    """What one view says."""

    output: int  # the likeliest
    margin: float  # the score above the threshold
    product: str | None
    reason: Reason | None
    evidence: Evidence
    template: Template | None = None
    scale: Scale | None = None  # of the face, where the template was found
    correlation: float = -1.0  # of the template with the crop
    differing: float = 0.0  # how much of the face differs, as a share of the template's limit
    face_xy: Array | None = None  # the template's corners, in shares of the evidence's sides
    passes_easily: bool = False  # well inside every limit
    is_clear: bool = False  # another view would give the same name
    is_blemish: bool = False
    has_own_print: bool = False  # its small print is that of the template's face
    comparison: Comparison | None = None
    is_damaged: bool = False  # though it is named, since its product's damage is only recorded

    @property
    def identification(self) -> Identification:
        confidence = 1 / (1 + math.exp(-self.margin))
        return Identification(self.product, self.reason, confidence, self.evidence, self.is_damaged)


class Recogniser:
    def __init__(self, model: Model, damage_model: Model | None = None) -> None:
        self.card = model.card
        self._namer: Namer = QuickNamer(model) if model.card.is_quick else TrainedNamer(model)
        self._second_check = Recogniser(damage_model) if damage_model else None
        if damage_model and GOOD not in damage_model.card.products:
            raise BadInputError(f"The damage model knows no `{GOOD}`. Teach it from the folders good and damaged.")

    def look(
        self,
        crop_bgr: Array,
        scale: Scale | None = None,
        *,
        in_haste: bool = False,
        restored_as: Restoration | None = None,
    ) -> CropResult:
        """For an upright crop. In haste, a hopeless one is not marked where it differs."""
        crop_bgr = long_side_up(crop_bgr)
        opinion = self._namer.opinion(crop_bgr, in_haste, restored_as)
        output, result = self.card.outputs[opinion.output], _unnamed(opinion, crop_bgr, scale)
        spare_lead = opinion.lead - limits.LEAST_LEAD_LOG_ODDS
        if spare_lead < 0 and self.card.can_refuse:
            return replace(result, margin=min(result.margin, spare_lead))
        if not output.sizes_mm:
            return result
        second = self._second_check.look(crop_bgr) if self._second_check and result.margin >= 0 else None
        is_damaged = result.differing > 1 or bool(second and second.product != GOOD)
        damage_rule = output.teaching.rules.damage if output.teaching else "reject"
        if result.margin < 0 or (is_damaged and damage_rule == "reject"):
            return replace(result, reason=Reason.DAMAGED if opinion.is_alike or second else Reason.UNKNOWN)
        aspect = result.template.aspect if result.template and len(output.templates) > 1 else None
        if not (product := product_of_size(output.sizes_mm, result.scale, aspect)):
            return replace(result, reason=Reason.WRONG_SIZE)
        least_margin = min(result.margin, spare_lead, second.margin if second else math.inf)
        is_sure = result.template is not None and least_margin >= limits.CLEAR_LOG_ODDS
        is_easy = is_sure and result.differing <= limits.EASY_SHARE
        # Where size alone tells products apart, one outline is not trusted.
        is_clear = is_sure and result.differing <= limits.CLEAR_SHARE and len(output.sizes_mm) == 1
        result = replace(result, is_damaged=is_damaged and damage_rule == "record")
        return replace(result, product=product, reason=None, passes_easily=is_easy, is_clear=is_clear)

    def look_at_photo(self, photo_bgr: Array, scale: Scale | None = None) -> CropResult:
        """As `look`, but the face may lie anywhere in the photo, at any angle. On a belt the outline sees to that."""
        result = self.look(photo_bgr, scale)
        places = self._places_in(photo_bgr, max(limits.LEAST_CORRELATION, result.correlation + 0.1))
        while not result.product and result.correlation <= GOOD_FIT_CORRELATION:
            if (part_bgr := next(places, None)) is None:
                break
            found = self.look(part_bgr, scale)
            result = found if found.product or found.correlation > result.correlation + 0.1 else result
        return result

    def _places_in(self, photo_bgr: Array, least_correlation: float) -> Iterator[Array]:
        photo_bgr = long_side_up(photo_bgr)
        square_bgr, aspect = upright(photo_bgr, 2 * SIZE_PX), len(photo_bgr) / photo_bgr.shape[1]
        for template in self._namer.templates_like(photo_bgr)[: limits.MOST_FACES_TRIED]:
            if (fit := template.aligner.fit_turned(square_bgr, aspect)).correlation > least_correlation:
                yield part_of(photo_bgr, corners_of(fit.warp))
        if (corners_xy := outline_in(photo_bgr)) is not None:
            yield part_of(photo_bgr, corners_xy)


def _unnamed(opinion: Opinion, crop_bgr: Array, scale: Scale | None) -> CropResult:
    result = CropResult(opinion.output, opinion.margin, None, Reason.UNKNOWN, Evidence(crop_bgr, []), scale=scale)
    if (match := opinion.match) is None:
        return result
    return replace(
        result,
        evidence=Evidence(crop_bgr, [] if opinion.marks is None else _outlines(opinion.marks, match)),
        template=opinion.template,
        scale=scale and _face_in(scale, match),
        correlation=match.fit.correlation,
        differing=opinion.differing,
        face_xy=corners_of(match.fit.warp),
        is_blemish=bool(opinion.comparison and match.blemish.any()),
        has_own_print=opinion.has_own_print,
        comparison=opinion.comparison,
    )


def identification_of(results: Sequence[CropResult]) -> Identification:
    """A name needs most of the views, and no view that gives another name."""
    if not results:
        return Identification(None, Reason.NO_VIEW)
    middling = sorted(results, key=_standing)[(len(results) - 1) // 2].identification
    if len({result.product for result in results} - {None}) > 1:
        return replace(middling, product=None, reason=Reason.VIEWS_DISAGREE)
    return middling


def _standing(result: CropResult) -> tuple[bool, float]:
    return result.product is not None, result.margin


def _face_in(crop: Scale, match: Match) -> Scale:
    """The size of the face itself: a crop may take in a wall of the carton too."""
    corners_mm = corners_of(match.fit.warp) * (crop.short_mm, crop.long_mm)
    sides_mm = np.hypot(*(corners_mm - np.roll(corners_mm, 1, axis=0)).T)
    return Scale(float(sides_mm[::2].mean()), float(sides_mm[1::2].mean()), crop.camera_height_mm)


def _outlines(marks: Array, match: Match) -> list[Array]:
    contours = cv2.findContours(marks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [cv2.perspectiveTransform((contour + 0.5) / SIZE_PX, match.fit.warp)[:, 0] for contour in contours]
