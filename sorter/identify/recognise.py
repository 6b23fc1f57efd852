"""Names a carton, or says why not. The network proposes a product, and that product's template must agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.identify import limits
from sorter.identify.align import SIZE_PX, corners_of
from sorter.identify.limits import GOOD_FIT_CORRELATION
from sorter.identify.model import Model
from sorter.identify.preprocess import framed, long_side_up, upright
from sorter.identify.runtime import log_odds_of, proven_network
from sorter.identify.sizes import Scale, product_of_size
from sorter.identify.template import Match, Template
from sorter.records import Array, Evidence, Identification, Reason
from sorter.vision.view import cut_out

GOOD = "good"  # what a damage model must call a carton


@dataclass(frozen=True, slots=True)
class CropResult:
    """What one view says."""

    output: int  # the network's likeliest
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

    @property
    def identification(self) -> Identification:
        return Identification(self.product, self.reason, 1 / (1 + math.exp(-self.margin)), self.evidence)


class Recogniser:
    def __init__(self, model: Model, damage_model: Model | None = None) -> None:
        self.card = model.card
        self._templates = model.templates
        self._network = proven_network(model)
        self._second_check = Recogniser(damage_model) if damage_model else None
        if damage_model and GOOD not in damage_model.card.products:
            raise BadInputError(f"The damage model knows no `{GOOD}`. Teach it from the folders good and damaged.")

    def look(self, crop_bgr: Array, scale: Scale | None = None, *, in_haste: bool = False) -> CropResult:
        """For an upright crop. In haste, a hopeless one is not marked where it differs."""
        crop_bgr, preprocessing, count = long_side_up(crop_bgr), self.card.preprocessing, len(self.card.outputs)
        square_bgr = framed(crop_bgr, preprocessing.size_px, preprocessing.framing)
        logits = self._network.logits([square_bgr])
        if preprocessing.mirrors and not self._templates[int(logits[0, :count].argmax())]:
            # With no print, its mirror images are the second check.
            mirrored = self._network.logits([square_bgr[::-1], square_bgr[:, ::-1], square_bgr[::-1, ::-1]])
            logits = np.vstack([logits, mirrored]).mean(axis=0, keepdims=True)
        index = int(logits[0, :count].argmax())
        output, log_odds = self.card.outputs[index], float(log_odds_of(logits)[0, index])
        lead = float(logits[0, index] - np.delete(logits[0, :count], index).max(initial=-np.inf))
        result = CropResult(index, log_odds - output.threshold, None, Reason.UNKNOWN, Evidence(crop_bgr, []))
        if in_haste and result.margin < -limits.HOPELESS_LOG_ODDS:
            return result
        if self._templates[index]:
            template, match = best_match(self._templates[index], square_bgr)
            scale = scale and _face_in(scale, match)
            result = replace(
                result,
                margin=result.margin - (match.mismatch - template.usual_mismatch),
                evidence=Evidence(crop_bgr, _outlines(match) if match.could_be else []),
                template=template,
                scale=scale,
                correlation=match.fit.correlation,
                differing=match.area / template.limit,
                face_xy=corners_of(match.fit.warp),
            )
        if lead < limits.LEAST_LEAD_LOG_ODDS and self.card.can_refuse:
            return replace(result, margin=min(result.margin, lead - limits.LEAST_LEAD_LOG_ODDS))
        if result.margin < 0 or result.differing > 1:
            return replace(result, reason=Reason.DAMAGED if log_odds > 0 and self._templates[index] else Reason.UNKNOWN)
        second = self._second_check.look(crop_bgr) if self._second_check else None
        if second and second.product != GOOD:
            return replace(result, reason=Reason.DAMAGED)
        if not (product := product_of_size(output.sizes_mm, scale)):
            return replace(result, reason=Reason.WRONG_SIZE)
        least_margin = min(result.margin, lead - limits.LEAST_LEAD_LOG_ODDS, second.margin if second else math.inf)
        is_sure = bool(self._templates[index]) and least_margin >= limits.CLEAR_LOG_ODDS
        is_easy = is_sure and result.differing <= limits.EASY_SHARE
        # Where size alone tells products apart, one outline is not trusted.
        is_clear = is_sure and result.differing <= limits.CLEAR_SHARE and len(output.sizes_mm) == 1
        return replace(result, product=product, reason=None, passes_easily=is_easy, is_clear=is_clear)

    def look_at_photo(self, photo_bgr: Array, scale: Scale | None = None) -> CropResult:
        """As `look`, but the face may lie at any angle in the photo. On a belt the outline sees to that."""
        result = self.look(photo_bgr, scale)
        if result.product or result.correlation > GOOD_FIT_CORRELATION:
            return result
        photo_bgr = long_side_up(photo_bgr)
        height, width = photo_bgr.shape[:2]
        square_bgr = upright(photo_bgr, 2 * SIZE_PX)
        for template in self._templates[result.output][: limits.MOST_FACES_TRIED]:
            fit = template.aligner.fit_turned(square_bgr, height / width)
            if fit.correlation > max(0.6, result.correlation + 0.1):
                corners_px = corners_of(fit.warp) * np.array([width, height], np.float32) - 0.5
                result = max(result, self.look(cut_out(photo_bgr, corners_px), scale), key=_standing)
        return result


def identification_of(results: Sequence[CropResult]) -> Identification:
    """A name needs most of the views, and no view that gives another name."""
    if not results:
        return Identification(None, Reason.NO_VIEW)
    middling = sorted(results, key=_standing)[(len(results) - 1) // 2].identification
    if len({result.product for result in results} - {None}) > 1:
        return replace(middling, product=None, reason=Reason.VIEWS_DISAGREE)
    return middling


def best_match(templates: Sequence[Template], square_bgr: Array) -> tuple[Template, Match]:
    """The face that the crop shows, of a product's several."""
    if len(templates) > 1:
        templates = sorted(templates, key=lambda template: -template.aligner.glance(square_bgr))
    tried = [(template, template.match(square_bgr)) for template in templates[: limits.MOST_FACES_TRIED]]
    return min(tried, key=lambda pair: pair[1].mismatch)


def _standing(result: CropResult) -> tuple[bool, float]:
    return result.product is not None, result.margin


def _face_in(crop: Scale, match: Match) -> Scale:
    """The size of the face itself: a crop may take in a wall of the carton too."""
    corners_mm = corners_of(match.fit.warp) * (crop.short_mm, crop.long_mm)
    sides_mm = np.hypot(*(corners_mm - np.roll(corners_mm, 1, axis=0)).T)
    return Scale(float(sides_mm[::2].mean()), float(sides_mm[1::2].mean()), crop.camera_height_mm)


def _outlines(match: Match) -> list[Array]:
    contours = cv2.findContours(match.differing, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [cv2.perspectiveTransform((contour + 0.5) / SIZE_PX, match.fit.warp)[:, 0] for contour in contours]
