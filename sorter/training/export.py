"""Between torch and the int8 ONNX network that the station runs, in both directions."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization

from sorter.records import Array


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, names: Sequence[str], batches: Sequence[Sequence[Array]]) -> None:
        self._names, self._batches = names, iter(batches)

    def get_next(self) -> dict[str, Array] | None:
        batch = next(self._batches, None)
        return None if batch is None else dict(zip(self._names, batch, strict=True))


def to_int8_onnx(
    network: torch.nn.Module,
    batches: Sequence[Sequence[Array]],
    inputs: Sequence[str] = ("crops",),
    outputs: Sequence[str] = ("logits",),
    free_axes: Sequence[int] = (0,),
) -> bytes:
    """`batches` are typical inputs, from which the range of each activation is taken."""
    logging.disable(logging.WARNING)  # both libraries give advice that is meant for their developers
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            floats, ints = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            torch.onnx.export(
                network.eval(),
                tuple(torch.from_numpy(np.ascontiguousarray(each)) for each in batches[0]),
                floats,
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_shapes=[dict.fromkeys(free_axes, torch.export.Dim.AUTO)] * len(inputs),
                opset_version=18,
                external_data=False,
                verbose=False,
            )
            quantization.quantize_static(
                floats,
                ints,
                _Examples(inputs, batches),
                per_channel=True,
                reduce_range=True,  # 7-bit weights: full ones overflow on a CPU without VNNI
                activation_type=quantization.QuantType.QUInt8,
                # Logits stay float, or rounding and clipping would move scores across the threshold.
                extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
            )
            graph = onnx.load(ints)
    finally:
        logging.disable(logging.NOTSET)
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that trained it
    return bytes(graph.SerializeToString())


def stored_layers(network_onnx: bytes) -> list[tuple[Array, Array]]:
    """The (weight, bias) of each convolution and fully connected layer, in order, as floats again."""
    graph = onnx.load_from_string(network_onnx).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    floats = {}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in stored:
            ints, scales = stored[node.input[0]], stored[node.input[1]]  # symmetric: the zero point is 0
            floats[node.output[0]] = (ints.T * scales).T.astype(np.float32)
    return [(floats[n.input[1]], floats[n.input[2]]) for n in graph.node if n.op_type in ("Conv", "Gemm")]
