"""The products that can ride the belt: our drawn cartons or produce, or a user's photos."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sorter.config.product import size_of
from sorter.config.toml import read_toml
from sorter.errors import BadInputError
from sorter.files import ASSETS, photos_by_product, pictures_in

ARTWORK = ASSETS / "artwork"
PHOTO_CARTON_MM = (400, 150, 150)  # one size for all, so that size gives nothing away

Goods = Literal["cartons", "produce"]


@dataclass(frozen=True)
class Product:
    name: str
    faces: list[Path]
    size_mm: tuple[float, float, float]
    is_round: bool = False  # then its face is a piece of its skin


@dataclass(frozen=True)
class Catalogue:
    taught: list[Product]
    untaught: list[Product]

    def lanes(self, gates: int) -> dict[str, int]:
        """Each taught product's own lane. Products share lanes when there are more of them than gates."""
        return {product.name: 1 + index % gates for index, product in enumerate(self.taught)}


def drawn_catalogue(goods: Goods = "cartons") -> Catalogue:
    catalogue, is_round = Catalogue([], []), goods == "produce"
    folder = ARTWORK / goods if is_round else ARTWORK
    for name, entry in read_toml(ARTWORK / f"{goods}.toml").items():
        group = catalogue.taught if entry["taught"] else catalogue.untaught
        group.append(Product(name, [folder / f"{name}.png"], tuple(entry["size_mm"]), is_round))
    return catalogue


def photo_catalogue(folder: Path) -> Catalogue:
    if not (folder / "test").is_dir():
        raise BadInputError(f"{folder} has no folder `test`. Put one folder of photos for each product in it.")
    taught = [Product(name, faces, _size_mm(faces[0])) for name, faces in photos_by_product(folder / "test").items()]
    strangers = pictures_in(folder / "untaught") if (folder / "untaught").is_dir() else []
    return Catalogue(taught, [Product(face.parent.name, [face], _size_mm(face)) for face in strangers])


def _size_mm(photo: Path) -> tuple[float, float, float]:
    return size_of(photo.parent) or PHOTO_CARTON_MM
