"""Names a crop with a fully trained network. It proposes a product, and that product's template must agree."""

from collections.abc import Sequence

import numpy as np

from sorter.identify import limits
from sorter.identify.model import Model
from sorter.identify.opinion import Opinion, Restoration
from sorter.identify.preprocess import framed
from sorter.identify.runtime import Int8Network, log_odds_of, proven
from sorter.identify.template import Match, Template
from sorter.records import Array


class TrainedNamer:
    def __init__(self, model: Model) -> None:
        self._card, self._templates = model.card, model.templates
        self._network = proven(model, lambda: Int8Network(model.network_onnx, model.card.preprocessing.levels))

    def opinion(self, crop_bgr: Array, in_haste: bool, restored_as: Restoration | None) -> Opinion:
        square_bgr, logits = self._logits(crop_bgr)
        products = logits[0, : len(self._templates)]
        index = int(products.argmax())
        log_odds = float(log_odds_of(logits)[0, index])
        lead = float(products[index] - np.delete(products, index).max(initial=-np.inf))
        opinion = Opinion(index, log_odds - self._card.outputs[index].threshold, lead)
        if not self._templates[index] or (in_haste and opinion.margin < -limits.HOPELESS_LOG_ODDS):
            return opinion
        template, match = _best_match(self._templates[index], square_bgr)
        margin = opinion.margin - (match.mismatch - template.usual_mismatch)
        marks = match.differing if match.could_be else None
        return Opinion(index, margin, lead, log_odds > 0, template, match, match.area / template.limit, marks)

    def templates_like(self, photo_bgr: Array) -> list[Template]:
        return self._templates[int(self._logits(photo_bgr)[1][0, : len(self._templates)].argmax())]

    def _logits(self, crop_bgr: Array) -> tuple[Array, Array]:
        preprocessing = self._card.preprocessing
        square_bgr = framed(crop_bgr, preprocessing.size_px, preprocessing.framing)
        logits = self._network.logits([square_bgr])
        if preprocessing.mirrors and not self._templates[int(logits[0, : len(self._templates)].argmax())]:
            # With no print, its mirror images are the second check.
            mirrored = self._network.logits([square_bgr[::-1], square_bgr[:, ::-1], square_bgr[::-1, ::-1]])
            logits = np.vstack([logits, mirrored]).mean(axis=0, keepdims=True)
        return square_bgr, logits


def _best_match(templates: Sequence[Template], square_bgr: Array) -> tuple[Template, Match]:
    """The face that the crop shows, of a product's several."""
    if len(templates) > 1:
        templates = sorted(templates, key=lambda template: -template.aligner.glance(square_bgr))
    tried = [(template, template.match(square_bgr)) for template in templates[: limits.MOST_FACES_TRIED]]
    return min(tried, key=lambda pair: pair[1].mismatch)
