"""The model file: a zip of the int8 network and a JSON card. It holds no pickle and no code."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from sorter.errors import BadInputError

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 1_000_000_000


class Preprocessing(BaseModel):
    """How a crop becomes the network's input; see `preprocess.py`."""

    method: Literal["upright-bgr-standardised"] = "upright-bgr-standardised"
    size_px: int = Field(ge=16, le=512)


class Versioned(BaseModel):
    version: int


class Card(Versioned):
    """The network has one output for each product, in this order, and a last one for "not one of mine"."""

    products: list[str] = Field(min_length=1)
    preprocessing: Preprocessing
    threshold: float = Field(allow_inf_nan=False)  # the least log-odds at which a product is named
    recipe: str
    seed: int


@dataclass(frozen=True)
class Model:
    card: Card
    network_onnx: bytes


def write_model(model: Model, path: Path) -> None:
    members = {"card.json": model.card.model_dump_json(indent=2).encode(), "network.onnx": model.network_onnx}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            # A ZipInfo has a fixed date, so the same training gives the same bytes.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_model(path: Path) -> Model:
    try:
        with zipfile.ZipFile(path) as archive:  # checks each member's CRC as it is read
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BadInputError(f"{path} unpacks to over 1 GB, so it is not a model. Check the path.")
            card_json = archive.read("card.json")
            version = Versioned.model_validate_json(card_json).version
            if version != FORMAT_VERSION:
                raise BadInputError(
                    f"{path} has model format {version}, and this release reads {FORMAT_VERSION}. Upgrade sorter."
                )
            return Model(Card.model_validate_json(card_json), archive.read("network.onnx"))
    except OSError as error:
        raise BadInputError(
            f"Cannot read the model {path}: {error.strerror}. Check the path, or make one with `sorter train`."
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValidationError) as error:
        raise BadInputError(
            f"{path} is damaged or is not a sorter model. Copy it again, or make one with `sorter train`."
        ) from error
