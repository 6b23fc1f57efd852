"""Names a carton, or says why not. The network proposes a product, and that product's artwork must agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.records import Array, Evidence, Reason, Verdict
from sorter.vision.align import GOOD_FIT, SIZE_PX, corners_of
from sorter.vision.artwork import Artwork, Match
from sorter.vision.model import Model
from sorter.vision.preprocess import cut_out, framed, long_side_up, upright
from sorter.vision.runtime import log_odds_of, proven_network
from sorter.vision.sizes import Scale, product_of_size

GOOD = "good"  # what a damage model must call a carton
LEAST_LEAD = 2.0  # in log-odds, of the likeliest product over the next; with less, it could be either
HOPELESS = 4.0  # this far below the threshold, the artwork cannot save a crop
MOST_FACES_TRIED = 3
# One view is enough if it stays this far inside every limit. Two views of a face differ by less.
CLEAR_MARGIN, CLEAR_SHARE = 3.0, 0.4


@dataclass(frozen=True, slots=True)
class Opinion:
    """What one view says."""

    output: int  # the network's likeliest
    margin: float  # the score above the threshold
    product: str | None
    reason: Reason | None
    evidence: Evidence
    correlation: float = -1.0  # of the artwork with the crop
    differing: float = 0.0  # how much of the face differs, as a share of the artwork's limit
    face_xy: Array | None = None  # the artwork's corners, in shares of the evidence's sides
    is_clear: bool = False  # another view would give the same name

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.product, self.reason, 1 / (1 + math.exp(-self.margin)), self.evidence)


class Recogniser:
    def __init__(self, model: Model, damage_model: Model | None = None) -> None:
        self.card = model.card
        self._artworks = model.artworks
        self._network = proven_network(model)
        self._second_check = Recogniser(damage_model) if damage_model else None
        if damage_model and GOOD not in damage_model.card.products:
            raise BadInputError(f"The damage model knows no `{GOOD}`. Teach it from the folders good and damaged.")

    def look(self, crop_bgr: Array, scale: Scale | None = None, *, in_haste: bool = False) -> Opinion:
        """For an upright crop. In haste, a hopeless one is not marked where it differs."""
        crop_bgr, preprocessing, count = long_side_up(crop_bgr), self.card.preprocessing, len(self.card.outputs)
        square_bgr = framed(crop_bgr, preprocessing.size_px, preprocessing.framing)
        logits = self._network.logits([square_bgr])
        if preprocessing.mirrors and not self._artworks[int(logits[0, :count].argmax())]:
            # With no print, its mirror images are the second opinion.
            mirrored = self._network.logits([square_bgr[::-1], square_bgr[:, ::-1], square_bgr[::-1, ::-1]])
            logits = np.vstack([logits, mirrored]).mean(axis=0, keepdims=True)
        index = int(logits[0, :count].argmax())
        output, log_odds = self.card.outputs[index], float(log_odds_of(logits)[0, index])
        lead = float(logits[0, index] - np.delete(logits[0, :count], index).max(initial=-np.inf))
        opinion = Opinion(index, log_odds - output.threshold, None, Reason.UNKNOWN, Evidence(crop_bgr, []))
        if in_haste and opinion.margin < -HOPELESS:
            return opinion
        if self._artworks[index]:
            artwork, match = best_match(self._artworks[index], square_bgr)
            scale = scale and _face_in(scale, match)
            opinion = replace(
                opinion,
                margin=opinion.margin - (match.doubt - artwork.usual_doubt),
                evidence=Evidence(crop_bgr, _outlines(match) if match.could_be else []),
                correlation=match.fit.correlation,
                differing=match.area / artwork.limit,
                face_xy=corners_of(match.fit.warp),
            )
        if lead < LEAST_LEAD and self.card.can_refuse:
            return replace(opinion, margin=min(opinion.margin, lead - LEAST_LEAD))
        if opinion.margin < 0 or opinion.differing > 1:
            return replace(opinion, reason=Reason.DAMAGED if log_odds > 0 and self._artworks[index] else Reason.UNKNOWN)
        second = self._second_check.look(crop_bgr) if self._second_check else None
        if second and second.product != GOOD:
            return replace(opinion, reason=Reason.DAMAGED)
        if not (product := product_of_size(output.sizes_mm, scale)):
            return replace(opinion, reason=Reason.WRONG_SIZE)
        least_margin = min(opinion.margin, lead - LEAST_LEAD, second.margin if second else math.inf)
        is_clear = bool(self._artworks[index]) and least_margin >= CLEAR_MARGIN and opinion.differing <= CLEAR_SHARE
        # Where size alone tells products apart, one outline is not trusted.
        return replace(opinion, product=product, reason=None, is_clear=is_clear and len(output.sizes_mm) == 1)

    def look_at_photo(self, photo_bgr: Array, scale: Scale | None = None) -> Opinion:
        """As `look`, but the face may lie at any angle in the photo. On a belt the outline sees to that."""
        opinion = self.look(photo_bgr, scale)
        if opinion.product or opinion.correlation > GOOD_FIT:
            return opinion
        photo_bgr = long_side_up(photo_bgr)
        height, width = photo_bgr.shape[:2]
        square_bgr = upright(photo_bgr, 2 * SIZE_PX)
        for artwork in self._artworks[opinion.output][:MOST_FACES_TRIED]:
            fit = artwork.aligner.fit_turned(square_bgr, height / width)
            if fit.correlation > max(0.6, opinion.correlation + 0.1):
                corners_px = corners_of(fit.warp) * np.array([width, height], np.float32) - 0.5
                opinion = max(opinion, self.look(cut_out(photo_bgr, corners_px), scale), key=_standing)
        return opinion


def verdict_of(opinions: Sequence[Opinion]) -> Verdict:
    """A name needs most of the views, and no view that gives another name."""
    if not opinions:
        return Verdict(None, Reason.NO_VIEW)
    middling = sorted(opinions, key=_standing)[(len(opinions) - 1) // 2].verdict
    if len({opinion.product for opinion in opinions} - {None}) > 1:
        return replace(middling, product=None, reason=Reason.VIEWS_DISAGREE)
    return middling


def best_match(artworks: Sequence[Artwork], square_bgr: Array) -> tuple[Artwork, Match]:
    """The face that the crop shows, of a product's several."""
    if len(artworks) > 1:
        artworks = sorted(artworks, key=lambda artwork: -artwork.aligner.glance(square_bgr))
    tried = [(artwork, artwork.match(square_bgr)) for artwork in artworks[:MOST_FACES_TRIED]]
    return min(tried, key=lambda pair: pair[1].doubt)


def _standing(opinion: Opinion) -> tuple[bool, float]:
    return opinion.product is not None, opinion.margin


def _face_in(crop: Scale, match: Match) -> Scale:
    """The size of the face itself: a crop may take in a wall of the carton too."""
    corners_mm = corners_of(match.fit.warp) * (crop.short_mm, crop.long_mm)
    sides_mm = np.hypot(*(corners_mm - np.roll(corners_mm, 1, axis=0)).T)
    return Scale(float(sides_mm[::2].mean()), float(sides_mm[1::2].mean()), crop.camera_height_mm)


def _outlines(match: Match) -> list[Array]:
    contours = cv2.findContours(match.differing, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [cv2.perspectiveTransform((contour + 0.5) / SIZE_PX, match.fit.warp)[:, 0] for contour in contours]
