"""The model file: a zip of the int8 network, the products' pictures and a JSON card. No pickle, and no code."""

import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from sorter.config.product import Rules, Size
from sorter.config.recipe import Framing, Levels
from sorter.errors import BadInputError
from sorter.identify.align import SIZE_PX
from sorter.identify.artwork import decoded
from sorter.identify.comparison import SUMMARY_SIZE
from sorter.identify.template import Template
from sorter.identify.twins import PATCH_PX, Twins
from sorter.records import Array

FORMAT_VERSION = 2  # only adds to 1
MAX_UNPACKED_BYTES = 1_000_000_000
Row = tuple[float, float, float]


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, populate_by_name=True)  # an alias is the key in the file


class Preprocessing(Part):
    """How a crop becomes the network's input; see `preprocess.py`."""

    size_px: int = Field(ge=16, le=512)
    framing: Framing = "stretched"
    levels: Levels = "standardised"
    mirrors: bool = True  # something with no template is judged on its four mirror images


class ArtworkFacts(Part):
    """What quick teaching knows of a face, beside its template."""

    photos: int
    length_px: int
    examples: list[str]  # the paths of some, within the product's folder
    areas: list[float]  # by which its photos differ from its template
    varying_cells: list[int] = Field(default_factory=list)  # where its photos differ from each other, as a date does
    twins: int | None = None  # its group, in `Card.twins`
    twin: int = 0  # its place in that
    to_face: tuple[Row, Row, Row] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))  # from that group's frame


class TemplateFacts(Part):
    aspect: float = Field(ge=1)
    limit: float
    usual_mismatch: float = Field(alias="usual_doubt")
    artwork: ArtworkFacts | None = None


class TwinFacts(Part):
    places_xy: list[tuple[float, float]]
    patch_xy: tuple[float, float]


class Teaching(Part):
    """What quick teaching knows of a product. The limits are the most that a good carton shows."""

    sources: list[str] = Field(default_factory=list)  # a digest of the photos in each of its folders
    fingerprints: list[str] = Field(default_factory=list)
    held_out: int  # photos that were judged against artwork made without them
    held_out_named: int
    usual_score: float = 0
    damage_limit: float = 0  # a share of the face
    misprint_limit: float = 0  # the chance of other small print, at the worst place
    usual_distance: float = 0  # between the summaries of its photos, if it has no fixed print
    rules: Rules = Rules()


class Output(Part):
    """One output of the network. It stands for several products if they differ only in size."""

    sizes_mm: dict[str, Size | None]  # by product name; empty once the product has been removed
    threshold: float  # the least score at which a product is named
    templates: list[TemplateFacts] = Field(alias="artworks")
    teaching: Teaching | None = None


class Versioned(Part):
    version: int


class Card(Versioned):
    outputs: list[Output] = Field(min_length=1)
    can_refuse: bool = True  # the network has one more output, the last: "not one of mine"
    preprocessing: Preprocessing
    probe_logits: list[list[float]]  # what the network gave for the probes on the machine that trained it
    # How it was taught, for a later training to carry on in the same way.
    recipe: dict[str, Any]  # empty after quick teaching
    fingerprints: list[str]  # of the photos of a full training
    refused_photos: int
    seed: int
    false_reject_share: float = Field(alias="turn_away_share")
    twins: list[TwinFacts] = Field(default_factory=list)

    @property
    def is_quick(self) -> bool:
        return all(output.teaching for output in self.outputs)

    @property
    def products(self) -> list[str]:
        return list(dict.fromkeys(name for output in self.outputs for name in output.sizes_mm))

    @property
    def taught_from(self) -> set[str]:
        teachings = (output.teaching for output in self.outputs if output.teaching)
        return {*self.fingerprints, *(fingerprint for each in teachings for fingerprint in each.fingerprints)}


@dataclass(frozen=True)
class Model:
    card: Card
    network_onnx: bytes
    templates: list[list[Template]]  # for each output
    probes_bgr: Array  # (n, size, size, 3)
    # After quick teaching:
    artworks_jpeg: list[list[bytes]] = field(default_factory=list)  # for each template; decoded when first needed
    summaries: list[Array] = field(default_factory=list)  # for each output, of its faces or else of its photos
    twins: list[Twins] = field(default_factory=list)

    def faces_of(self, product: str) -> Iterator[Array]:
        """A picture of each, as sharp as the model has it."""
        for index in (index for index, output in enumerate(self.card.outputs) if product in output.sizes_mm):
            for face, template in enumerate(self.templates[index]):
                if self.artworks_jpeg:
                    yield decoded(self.artworks_jpeg[index][face])
                else:
                    yield cv2.resize(template.picture_bgr, (2 * SIZE_PX, round(2 * SIZE_PX * template.aspect)))


def write_model(model: Model, path: Path) -> None:
    members = {
        "card.json": model.card.model_dump_json(indent=1, by_alias=True).encode(),
        "network.onnx": model.network_onnx,
        "probes.png": _png(np.vstack(list(model.probes_bgr))),
    }
    for output, templates in enumerate(model.templates):
        for face, template in enumerate(templates):
            members[f"artwork/{output}-{face}.png"] = _png(np.dstack([template.picture_bgr, template.tolerance]))
    for output, (jpegs, summaries) in enumerate(zip(model.artworks_jpeg, model.summaries, strict=True)):
        members |= {f"print/{output}-{face}.jpg": jpeg for face, jpeg in enumerate(jpegs)}
        members[f"summaries/{output}"] = summaries.astype("<f2").tobytes()
    members |= {f"twins/{group}": twins.patches.tobytes() for group, twins in enumerate(model.twins)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so the same training gives the same bytes.
            is_packed = name.endswith((".png", ".jpg"))
            archive.writestr(
                zipfile.ZipInfo(name), content, zipfile.ZIP_STORED if is_packed else zipfile.ZIP_DEFLATED, 1
            )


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
            if not 1 <= version <= FORMAT_VERSION:
                advice = f"This release reads formats up to {FORMAT_VERSION}. Upgrade sorter."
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
        return Template(layers[..., :3].copy(), layers[..., 3].copy(), facts.aspect, facts.limit, facts.usual_mismatch)

    card = Card.model_validate_json(archive.read("card.json"))
    templates = [
        [template(f"artwork/{index}-{face}.png", facts) for face, facts in enumerate(output.templates)]
        for index, output in enumerate(card.outputs)
    ]
    size_px = card.preprocessing.size_px
    probes_bgr = picture("probes.png", len(card.probe_logits), size_px, size_px, 3)
    model = Model(card, archive.read("network.onnx"), templates, probes_bgr)
    for index, own in enumerate(templates if card.is_quick else ()):
        model.artworks_jpeg.append([archive.read(f"print/{index}-{face}.jpg") for face in range(len(own))])
        summaries = np.frombuffer(archive.read(f"summaries/{index}"), "<f2")
        model.summaries.append(summaries.reshape(-1, SUMMARY_SIZE).astype(np.float32))
    for group, (places_xy, patch_xy) in enumerate((each.places_xy, each.patch_xy) for each in card.twins):
        patches = np.frombuffer(archive.read(f"twins/{group}"), np.uint8)
        patches = patches.reshape(len(places_xy), -1, PATCH_PX, PATCH_PX, 3)
        model.twins.append(Twins(np.array(places_xy), np.array(patch_xy), patches))
    return model


def _png(picture: Array) -> bytes:
    return cv2.imencode(".png", picture)[1].tobytes()
