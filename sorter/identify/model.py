"""The model file: a zip of the int8 network, the products' templates and a JSON card. No pickle, and no code."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sorter.config.product import Size
from sorter.config.recipe import Framing, Levels
from sorter.errors import BadInputError
from sorter.identify.align import SIZE_PX
from sorter.identify.template import Template
from sorter.records import Array

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 1_000_000_000


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, populate_by_name=True)  # an alias is the key in the file


class Preprocessing(Part):
    """How a crop becomes the network's input; see `preprocess.py`."""

    size_px: int = Field(ge=16, le=512)
    framing: Framing = "stretched"
    levels: Levels = "standardised"
    mirrors: bool = True  # something with no template is judged on its four mirror images


class TemplateFacts(Part):
    aspect: float = Field(ge=1)
    limit: float
    usual_mismatch: float = Field(alias="usual_doubt")


class Output(Part):
    """One output of the network. It stands for several products if they differ only in size."""

    sizes_mm: dict[str, Size | None] = Field(min_length=1)  # by product name
    threshold: float  # the least score at which a product is named
    templates: list[TemplateFacts] = Field(alias="artworks")


class Versioned(Part):
    version: int


class Card(Versioned):
    outputs: list[Output] = Field(min_length=1)
    can_refuse: bool = True  # the network has one more output, the last: "not one of mine"
    preprocessing: Preprocessing
    probe_logits: list[list[float]]  # what the network gave for the probes on the machine that trained it
    # How it was taught, for a later training to carry on in the same way.
    recipe: dict[str, Any]
    fingerprints: list[str]  # of the teaching photos
    refused_photos: int
    seed: int
    false_reject_share: float = Field(alias="turn_away_share")

    @property
    def products(self) -> list[str]:
        return [name for output in self.outputs for name in output.sizes_mm]


@dataclass(frozen=True)
class Model:
    card: Card
    network_onnx: bytes
    templates: list[list[Template]]  # for each output
    probes_bgr: Array  # (n, size, size, 3)


def write_model(model: Model, path: Path) -> None:
    members = {
        "card.json": model.card.model_dump_json(indent=1, by_alias=True).encode(),
        "network.onnx": model.network_onnx,
        "probes.png": _png(np.vstack(list(model.probes_bgr))),
    }
    for output, templates in enumerate(model.templates):
        for face, template in enumerate(templates):
            members[f"artwork/{output}-{face}.png"] = _png(np.dstack([template.picture_bgr, template.tolerance]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so the same training gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_model(path: Path) -> Model:
    damaged = BadInputError(
        f"{path} is damaged or is not a sorter model. Copy it again, or make one with `sorter train`."
    )
    try:
        file = path.open("rb")
    except OSError as error:
        advice = "Check the path, or make one with `sorter train`."
        raise BadInputError(f"Cannot read the model {path}: {error.strerror}. {advice}") from error
    try:
        with file, zipfile.ZipFile(file) as archive:  # checks each member's CRC as it is read
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise damaged
            version = Versioned.model_validate_json(archive.read("card.json")).version
            if version != FORMAT_VERSION:
                advice = f"This release reads format {FORMAT_VERSION}. Upgrade sorter."
                raise BadInputError(f"{path} has model format {version}. {advice}")
            return _unpacked(archive)
    except (zipfile.BadZipFile, zlib.error, cv2.error, EOFError, KeyError, OSError, RuntimeError, ValueError) as error:
        raise damaged from error


def _unpacked(archive: zipfile.ZipFile) -> Model:
    def picture(name: str, *shape: int) -> Array:
        pixels = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_UNCHANGED)
        return np.asarray(pixels).reshape(shape)

    def template(name: str, facts: TemplateFacts) -> Template:
        layers = picture(name, SIZE_PX, SIZE_PX, 4)
        return Template(layers[..., :3].copy(), layers[..., 3].copy(), **facts.model_dump())

    card = Card.model_validate_json(archive.read("card.json"))
    templates = [
        [template(f"artwork/{index}-{face}.png", facts) for face, facts in enumerate(output.templates)]
        for index, output in enumerate(card.outputs)
    ]
    size_px = card.preprocessing.size_px
    probes_bgr = picture("probes.png", len(card.probe_logits), size_px, size_px, 3)
    return Model(card, archive.read("network.onnx"), templates, probes_bgr)


def _png(picture: Array) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()
