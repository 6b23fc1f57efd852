"""Runs the int8 network on ONNX Runtime."""

from collections.abc import Callable, Sequence

import numpy as np

from sorter.config.recipe import Levels
from sorter.errors import BadInputError
from sorter.identify.comparison import Comparer
from sorter.identify.model import Model
from sorter.identify.preprocess import to_tensor
from sorter.records import Array
from sorter.vision.detector import one_thread_session

PROBE_TOLERANCE = 1.0  # in log-odds; CPUs round a little differently, and an overflow is far larger


class Int8Network:
    def __init__(self, network_onnx: bytes, levels: Levels) -> None:
        self._levels = levels
        self._session = one_thread_session(network_onnx)

    def logits(self, squares_bgr: Sequence[Array]) -> Array:
        return np.asarray(self._session.run(None, {"crops": to_tensor(squares_bgr, self._levels)})[0])


def proven[N: Int8Network | Comparer](model: Model, load: Callable[[], N]) -> N:
    """The model's network, warmed up, once it has given its stored answers on this machine."""
    try:
        network = load()
        logits = np.vstack([network.logits([probe]) for probe in model.probes_bgr])
        drift = np.abs(logits - np.reshape(model.card.probe_logits, logits.shape)).max()
    except Exception as error:  # ONNX Runtime's errors have no narrower common base
        raise BadInputError("The model's network does not run. Make it again with `sorter train`.") from error
    if not drift <= PROBE_TOLERANCE:
        raise BadInputError("The model gives other answers here than where it was made. Train it on this machine.")
    return network


def log_odds_of(logits: Array) -> Array:
    """For logits (n, outputs): each output's log-odds against all the others."""
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    others = np.maximum(weights.sum(axis=1, keepdims=True) - weights, 1e-15)
    return np.asarray(np.log(np.maximum(weights, 1e-15) / others))
