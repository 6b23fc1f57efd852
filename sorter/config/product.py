"""A product's optional `product.toml`, in the folder of its photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from sorter.config.toml import Settings, checked, read_toml
from sorter.files import PRODUCT_FILE

Side = Annotated[float, Field(gt=0, le=10_000)]
Size = tuple[float, float, float]  # the face's long side, its short side, and the carton's height
DamageRule = Literal["reject", "record", "ignore"]  # the strictest first


class Rules(Settings):
    """What may differ from the taught face."""

    damage: DamageRule = "reject"
    allow_labels: bool = False
    small_print: bool = True  # is it compared?


class ProductFile(Rules):
    version: Literal[1] = 1
    description: str = Field("", max_length=1000)
    codes: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field(default_factory=list, max_length=100)
    size_mm: tuple[Side, Side, Side] | None = None

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include=set(Rules.model_fields)))

    @property
    def lying_mm(self) -> Size | None:
        return self.size_mm and (max(self.size_mm[:2]), min(self.size_mm[:2]), self.size_mm[2])


def read_product(folder: Path) -> ProductFile:
    path = folder / PRODUCT_FILE
    return checked(ProductFile, read_toml(path), path) if path.exists() else ProductFile()


def size_of(product_folder: Path) -> Size | None:
    return read_product(product_folder).lying_mm


def strictest(rules: Sequence[Rules]) -> Rules:
    """For products that share their artwork."""
    return Rules(
        damage=min((each.damage for each in rules), key=get_args(DamageRule).index),
        allow_labels=all(each.allow_labels for each in rules),
        small_print=any(each.small_print for each in rules),
    )
