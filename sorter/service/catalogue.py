"""The products of a running station: their photos in the state directory, and what the model in use knows of them."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from sorter.config.product import ProductFile, read_product, strictest
from sorter.config.toml import checked, read_document
from sorter.errors import BadInputError
from sorter.files import (
    COLLECTED,
    PRODUCT_FILE,
    SHIPPED_MODEL,
    folder_name,
    pictures_in,
    product_folders,
    product_name,
    replacing,
)
from sorter.identify.model import Model, read_model
from sorter.identify.sizes import check_sizes_differ, way_of_lying
from sorter.service.moves import moving
from sorter.service.running import Service
from sorter.service.versions import Versions

Moves = list[tuple[Path, Path]]


class Catalogue:
    def __init__(self, service: Service, versions: Versions) -> None:
        self._service, self._state, self._versions = service, service.state, versions

    @property
    def taught(self) -> list[str]:
        return self._service.snapshot.plan.products

    def folders(self) -> dict[str, Path]:
        return product_folders(self._state.photos) if self._state.photos.is_dir() else {}

    def folder_of(self, product: str) -> Path:
        return self.folders().get(product) or self._state.photos / folder_name(product)

    def folder_for_photos(self, product: str) -> Path:
        """A product that was taught elsewhere must not lose its settings when it is taught again here."""
        folder = self.folder_of(product)
        if not folder.exists() and (settings := self._file_from_model(product)):
            with replacing(folder / PRODUCT_FILE) as scratch:
                scratch.write_text(tomlkit.dumps(settings), encoding="utf-8")
        return folder

    def listing(self) -> list[dict[str, Any]]:
        folders = self.folders()
        return [self._entry(name, folders.get(name)) for name in dict.fromkeys([*self.taught, *folders])]

    def checked_name(self, typed: str) -> str:
        """For a product that may be new. Two spellings of one would be refused only at the next teaching."""
        folder_name(product := product_name(typed.strip()))
        known = self._names()
        if product not in known and (alike := [name for name in known if name.casefold() == product.casefold()]):
            raise BadInputError(f"There is a product {alike[0]} already. Write it just so, or choose another name.")
        return product

    def change(self, product: str, settings: dict[str, Any]) -> None:
        """`settings` are keys of product.toml. None takes one out."""
        product, fresh = self._known(product), self._state.photos / ".removed" / f"{time.time_ns()}.toml"
        path = self.folder_of(product) / PRODUCT_FILE
        document = read_document(path) if path.exists() else self._file_from_model(product)
        for key, value in settings.items():
            document.pop(key, None) if value is None else document.update({key: value})
        file = checked(ProductFile, document.unwrap(), f"The change of {product}")
        others = [each for each in self.listing() if each["name"] != product]
        if taken := [(code, each["name"]) for each in others for code in each["codes"] if code in file.codes]:
            raise BadInputError("The code {} belongs to {}. Take it from there first.".format(*taken[0]))
        model = self._model()
        before = model.card.model_copy(deep=True)
        for output in (output for output in model.card.outputs if product in output.sizes_mm):
            output.sizes_mm[product] = file.lying_mm
            check_sizes_differ(output.sizes_mm)
            if output.teaching:
                sharing = [self._file_of(name, self.folders().get(name)) for name in output.sizes_mm if name != product]
                output.teaching.rules = strictest([file, *sharing])
            elif file.damage != "reject" or file.allow_labels:
                raise BadInputError(
                    "Only a quickly taught model can allow damage or labels. Teach with no recipe first."
                )
        with replacing(fresh) as scratch:
            scratch.write_text(tomlkit.dumps(document), encoding="utf-8")
        moves = [*self._to_the_bin([path] * path.exists()), (fresh, path)]
        self._apply(moves, model if model.card != before else None, f"Changed {product}")

    def rename(self, product: str, name: str) -> None:
        product, name = self._known(product), product_name(name.strip())
        if name == product or (name.casefold() != product.casefold() and self.checked_name(name) in self._names()):
            raise BadInputError(f"There is a product {name} already. Merge the two, or choose another name.")
        folder, lane = self.folder_of(product), self._service.config.routes.get(product)
        moves = [(folder, self._state.photos / folder_name(name))] * folder.exists()
        self._apply(moves, self._renamed(product, name), f"Renamed {product} to {name}", {name: lane}, {product: name})
        self._service.rename_in_lanes(product, name)

    def merge(self, product: str, into: str) -> None:
        """Its photos and faces become those of `into`, whose lane and settings stay."""
        product, into = self._known(product), self._known(into)
        if product == into:
            raise BadInputError(f"Give another product than {product} to merge it into.")
        folder = self.folder_of(product)
        target = self.folder_of(into) / f"{folder.name}-{time.strftime('%Y%m%d-%H%M%S')}"
        self._apply(
            [(folder, target)] * folder.exists(),
            self._renamed(product, into),
            f"Merged {product} into {into}",
            renamed={product: into},
        )
        self._service.rename_in_lanes(product, into)

    def remove(self, product: str) -> None:
        folder = self.folder_of(product := self._known(product))
        self._apply(self._to_the_bin([folder] * folder.exists()), self._renamed(product, None), f"Removed {product}")

    def remove_photos(self, product: str, photos: list[str] | None = None, collection: str | None = None) -> int:
        """They count no more from the next teaching."""
        folder = self.folder_of(product := self._known(product))
        own = {str(path.relative_to(folder)): path for path in (pictures_in(folder) if folder.exists() else ())}
        collected = [name for name in own if collection and _collection_of(name) == collection]
        if missing := [name for name in photos or () if name not in own] + [collection] * bool(
            collection and not collected
        ):
            raise BadInputError(f"{product} has no photo or collection {missing[0]}. See `sorter product show`.")
        if not (unwanted := {*(photos or ()), *collected}):
            raise BadInputError("Give the photos or the collection to remove.")
        examples = {name for face in self._entry(product, folder)["faces"] for name in face.get("examples", ())}
        if unwanted == own.keys() and examples & unwanted:
            raise BadInputError(f"{product} was taught from these, and has no others. Use `sorter product remove`.")
        is_emptied = unwanted == own.keys() and not (folder / PRODUCT_FILE).exists()
        self._apply(self._to_the_bin([folder] if is_emptied else [own[name] for name in unwanted]), None)
        return len(unwanted)

    def _entry(self, name: str, folder: Path | None) -> dict[str, Any]:
        plan, file = self._service.snapshot.plan, self._file_of(name, folder)
        photos = [str(path.relative_to(folder)) for path in pictures_in(folder)] if folder else []
        faces = [
            {"size_mm": file.lying_mm and way_of_lying(file.lying_mm, face.aspect)}
            | (face.artwork.model_dump(include={"photos", "examples"}) if face.artwork else {})
            for output in plan.recogniser.card.outputs
            if name in output.sizes_mm
            for face in output.templates
        ]
        return (
            {"name": name, "lane": plan.routes.get(name), "taught": name in plan.products}
            | file.model_dump(exclude={"version"})
            | {"faces": faces, "photos": photos, "collections": Counter(filter(None, map(_collection_of, photos)))}
        )

    def _file_of(self, name: str, folder: Path | None) -> ProductFile:
        if folder and (folder / PRODUCT_FILE).exists():
            return read_product(folder)
        return ProductFile(**self._file_from_model(name).unwrap())

    def _file_from_model(self, product: str) -> tomlkit.TOMLDocument:
        """A model that was taught elsewhere has settings, and no file."""
        document = tomlkit.document()
        for output in self._service.snapshot.plan.recogniser.card.outputs:
            if size_mm := output.sizes_mm.get(product):
                document["size_mm"] = list(size_mm)
            if product in output.sizes_mm and output.teaching:
                document.update(output.teaching.rules.model_dump(exclude_defaults=True))
        return document

    def _names(self) -> list[str]:
        return [*self.taught, *self.folders()]

    def _known(self, typed: str) -> str:
        if (product := product_name(typed)) not in self._names():
            raise BadInputError(f"There is no product {product}. `sorter product list` shows them all.")
        return product

    def _model(self) -> Model:
        return read_model(self._service.config.model or SHIPPED_MODEL)

    def _renamed(self, product: str, name: str | None) -> Model | None:
        """An output with no name stays, so that its cartons are rejected rather than taken for their sister."""
        if product not in self.taught:
            return None
        model = self._model()
        for output in (output for output in model.card.outputs if product in output.sizes_mm):
            size_mm = output.sizes_mm.pop(product)
            if name:
                output.sizes_mm.setdefault(name, size_mm)
            if name and name in self._names() and output.teaching:
                output.teaching.rules = self._file_of(name, self.folders().get(name)).rules
        return model

    def _to_the_bin(self, paths: Sequence[Path]) -> Moves:
        """Nothing is deleted."""
        place = self._state.photos / ".removed" / f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 10**9:09}"
        return [(path, place / path.relative_to(self._state.photos)) for path in paths]

    def _apply(
        self,
        moves: Moves,
        model: Model | None,
        what: str = "",
        routes: dict[str, int | None] | None = None,
        renamed: dict[str, str] | None = None,
    ) -> None:
        if model:
            self._versions.add(model, what, routes or {}, moves, renamed)
        else:
            with moving(self._state, moves):
                pass


def _collection_of(photo: str) -> str | None:
    found = COLLECTED.fullmatch(Path(photo).name)
    return found["collection"] if found else None
