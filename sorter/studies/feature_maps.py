"""Fused feature maps: each convolution's activated maps, summed with equal weight into one picture."""

from collections.abc import Sequence

import onnx
import onnxruntime

from sorter.identify.comparison import inputs_for
from sorter.identify.model import Model
from sorter.identify.preprocess import framed, to_tensor
from sorter.identify.recognise import Recogniser
from sorter.records import Array
from sorter.studies.plots import Plot, picture_rows

# What may stand between a convolution and its activated maps. Rounding to 8 bits can be the ReLU itself.
ON_THE_WAY = {"QuantizeLinear", "DequantizeLinear", "Add", "Relu", "Sigmoid"}
MODEL_A_CONVOLUTIONS = 4


def explanation(models: Sequence[tuple[str, Model]], crop_bgr: Array) -> Plot:
    """For each named model: its network's likeliest product, its input, and the fused map of each convolution."""
    rows = []
    for name, model in models:
        likeliest = " / ".join(model.card.outputs[Recogniser(model).look(crop_bgr).output].sizes_mm)
        square_bgr = framed(crop_bgr, model.card.preprocessing.size_px, model.card.preprocessing.framing)
        maps = {f"convolution {number}": fused for number, fused in enumerate(fused_maps(model, square_bgr), 1)}
        rows.append((f"{name}: {likeliest}", {"input": square_bgr} | maps))
    return picture_rows(rows)


def fused_maps(model: Model, square_bgr: Array) -> list[Array]:
    """From the int8 network in the model file, in the order of its convolutions."""
    network = onnx.load_from_string(model.network_onnx)
    reader_of = {name: node for node in reversed(network.graph.node) for name in node.input}
    names = [_activated(node, reader_of) for node in network.graph.node if node.op_type == "Conv"]
    names = names[:MODEL_A_CONVOLUTIONS] if model.card.is_quick else names  # the others compare two pictures
    distinct = list(dict.fromkeys(names))  # a residual block's last convolution shares its maps with the shortcut's
    network.graph.output.extend(onnx.ValueInfoProto(name=name) for name in distinct)
    session = onnxruntime.InferenceSession(network.SerializeToString(), providers=["CPUExecutionProvider"])
    inputs = (
        inputs_for(square_bgr)
        if model.card.is_quick
        else {"crops": to_tensor([square_bgr], model.card.preprocessing.levels)}
    )
    maps = dict(zip(distinct, session.run(distinct, inputs), strict=True))
    return [maps[name][0].sum(axis=0) for name in names]


def _activated(node: onnx.NodeProto, reader_of: dict[str, onnx.NodeProto]) -> str:
    """The name of the convolution's maps as the next convolution or pooling reads them."""
    while (reader := reader_of.get(node.output[0])) is not None and reader.op_type in ON_THE_WAY:
        node = reader
    return str(node.output[0])
