"""A training recipe: the network's sizes and how long it is taught."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from sorter.config.toml import Settings, checked, named_file, read_toml
from sorter.files import ASSETS

Size = Annotated[int, Field(ge=1, le=4096)]


class Recipe(Settings):
    input_px: int = Field(ge=16, le=512)
    kernels: list[Annotated[int, Field(ge=1, le=11)]] = Field(min_length=1)
    widths: list[Size]
    hidden: list[Size]
    steps: int = Field(ge=10)
    batch: int = Field(ge=2, le=1024)
    learning_rate: float = Field(gt=0)
    forged_share: float = Field(gt=0, lt=1)
    any_angle_share: float = Field(ge=0, le=1)

    @model_validator(mode="after")
    def _layers_fit(self) -> Self:
        if len(self.kernels) != len(self.widths):
            raise ValueError("give one kernel size for each width.")
        if self.input_px >> len(self.widths) == 0:
            raise ValueError("each convolution halves the picture, so use fewer or a larger input_px.")
        return self


def load_recipe(name_or_path: str) -> Recipe:
    path = named_file(name_or_path, ASSETS / "models" / "recipes", "recipe")
    return checked(Recipe, read_toml(path), path)
