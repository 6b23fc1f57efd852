"""Runs the network on views of one carton, and says which product it is or why it will not."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnxruntime

from sorter.errors import BadInputError
from sorter.records import Array, Reason, Verdict
from sorter.vision.model import Model
from sorter.vision.preprocess import to_tensor, upright


@dataclass(frozen=True, slots=True)
class Opinion:
    """One view's likeliest product, and its log-odds against all other outputs."""

    product: str
    log_odds: float


def product_log_odds(logits: Array) -> Array:
    """For logits (n, products + 1): each product's log-odds against all other outputs, (n, products)."""
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    others = np.maximum(weights.sum(axis=1, keepdims=True) - weights, 1e-15)
    return np.asarray(np.log(np.maximum(weights, 1e-15) / others)[:, :-1])


class Recogniser:
    def __init__(self, model: Model) -> None:
        self.card = model.card
        self.size_px = model.card.preprocessing.size_px
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # no pool, so nothing spins between cartons
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(model.network_onnx, options, ["CPUExecutionProvider"])
            outputs = self.logits([np.zeros((self.size_px, self.size_px, 3), np.uint8)]).shape[1]  # warms up
        except Exception as error:  # ONNX Runtime's errors have no narrower common base
            raise BadInputError("The model's network does not run. Make it again with `sorter train`.") from error
        if outputs != len(self.card.products) + 1:
            raise BadInputError("The model's network does not fit its products. Make it again with `sorter train`.")

    def logits(self, squares_bgr: Sequence[Array]) -> Array:
        return np.asarray(self._session.run(None, {"crops": to_tensor(squares_bgr)})[0])

    def look(self, crop_bgr: Array) -> Opinion:
        log_odds = product_log_odds(self.logits([upright(crop_bgr, self.size_px)]))[0]
        best = int(log_odds.argmax())
        return Opinion(self.card.products[best], float(log_odds[best]))

    def is_sure(self, opinion: Opinion) -> bool:
        return opinion.log_odds >= self.card.threshold

    def is_split(self, opinions: Sequence[Opinion]) -> bool:
        """Is one view sure and another not? Glare or a poor outline spoils one view, so another is wanted."""
        return len(set(map(self.is_sure, opinions))) > 1

    def verdict(self, opinions: Sequence[Opinion]) -> Verdict:
        if not opinions:
            return Verdict(None, Reason.NO_VIEW)
        log_odds = statistics.median(opinion.log_odds for opinion in opinions)
        confidence = float(1 / (1 + np.exp(-log_odds)))
        names = {opinion.product for opinion in opinions if self.is_sure(opinion)}
        if len(names) > 1:
            return Verdict(None, Reason.VIEWS_DISAGREE, confidence)
        if log_odds < self.card.threshold:
            return Verdict(None, Reason.UNKNOWN, confidence)
        return Verdict(names.pop(), None, confidence)
