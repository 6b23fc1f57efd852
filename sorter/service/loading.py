"""Loads the model and routes that a station file names."""

import hashlib
from pathlib import Path

import cv2

from sorter.config.station import StationConfig
from sorter.errors import BadInputError
from sorter.files import SHIPPED_MODEL
from sorter.identify.model import read_model
from sorter.identify.recognise import Recogniser
from sorter.routing.plan import SortPlan


def load_recogniser(path: Path | None, damage_model: Path | None = None) -> Recogniser:
    cv2.setNumThreads(1)  # the pictures are small, and a pool's threads would spin
    return Recogniser(read_model(path or SHIPPED_MODEL), read_model(damage_model) if damage_model else None)


def model_name(path: Path | None) -> str:
    """For the records. It changes with the file's contents, since a file may be replaced."""
    with (path or SHIPPED_MODEL).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def load_plan(config: StationConfig) -> SortPlan:
    recogniser = load_recogniser(config.model, config.damage_model)
    if not (recogniser.card.can_refuse or config.allow_strangers):
        raise BadInputError(
            f"{config.model} cannot refuse a stranger: it would send every untaught carton down some lane. "
            "Train with the default recipe, or put `allow_strangers = true` at the top of the station file."
        )
    return SortPlan(recogniser, model_name(config.model), config.routes).checked()
