"""A product's optional `product.toml`, in the folder of its photos."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sorter.config.toml import Settings, checked, read_toml

Side = Annotated[float, Field(gt=0, le=10_000)]
Size = tuple[float, float, float]  # the face's long side, its short side, and the carton's height


class ProductFile(Settings):
    version: Literal[1] = 1
    size_mm: tuple[Side, Side, Side]


def size_of(product_folder: Path) -> Size | None:
    path = product_folder / "product.toml"
    if not path.exists():
        return None
    one, other, height = checked(ProductFile, read_toml(path), path).size_mm
    return max(one, other), min(one, other), height
