"""Works out what is to be taught, and what the operator should know about the photos. It needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sorter.config.product import size_of
from sorter.config.recipe import Recipe
from sorter.errors import BadInputError
from sorter.files import photos_by_product, pictures_in
from sorter.identify.recognise import GOOD
from sorter.training.faces import FEWEST_FOR_ANOTHER_FACE, MOST_FACES, learn_faces, with_limits
from sorter.training.photos import Photo, load_photos
from sorter.training.product_classes import Advice, ProductClass, sort_out

MAX_PRODUCTS, MAX_PHOTOS = 500, 20_000
ENOUGH_PHOTOS = 10
DAMAGED = "damaged"


@dataclass(frozen=True)
class Dataset:
    classes: list[ProductClass]
    refused: list[Photo]
    advice: list[Advice]


def prepare(folder: Path, refuse: Path | None, recipe: Recipe) -> Dataset:
    paths = photos_by_product(folder)
    if refuse and not recipe.can_refuse:
        raise BadInputError(
            "This recipe cannot learn to refuse anything. Leave out --refuse, or use the default recipe."
        )
    if len(paths) < 2 and not recipe.can_refuse:
        raise BadInputError(f"This recipe only tells products apart, and {folder} has one. Add another's folder.")
    if refuse:  # it may lie among the products
        paths = {name: found for name, found in paths.items() if (folder / name).resolve() != refuse.resolve()}
    refused_paths = pictures_in(refuse) if refuse else []
    if not paths or (refuse and not refused_paths):
        raise BadInputError(f"{refuse if paths else folder} holds no photos to learn from. Check the path.")
    count = sum(map(len, paths.values())) + len(refused_paths)
    if len(paths) > MAX_PRODUCTS or count > MAX_PHOTOS:
        raise BadInputError(
            f"{folder} has {len(paths)} products and {count} photos. The limits are {MAX_PRODUCTS} and {MAX_PHOTOS}; "
            "30 photos of a product are plenty."
        )
    sizes_mm = [size_of(folder / found[0].relative_to(folder).parts[0]) for found in paths.values()]
    *photos, refused = load_photos([*paths.values(), refused_paths], recipe.input_px, recipe.framing)
    is_damage_model = DAMAGED in paths  # its folders show faults or none, on any product, rather than faces
    # Artwork is a way to refuse, so a recipe that cannot refuse leaves everything to its network.
    faceless = set(paths) if not recipe.can_refuse else {GOOD, DAMAGED} if is_damage_model else set()
    classes = [
        ProductClass({name: size_mm}, own, [] if name in faceless else learn_faces(own))
        for name, size_mm, own in zip(paths, sizes_mm, photos, strict=True)
    ]
    classes, advice = sort_out(classes)
    for product_class, faces in zip(
        classes, with_limits([product_class.faces for product_class in classes]), strict=True
    ):
        product_class.faces = faces
        advice += _about(product_class, expects_template=not faceless)
        product_class.photos = [photo for face in product_class.faces for photo in face.photos] or product_class.photos
    return Dataset(classes, refused, advice)


def _about(product_class: ProductClass, expects_template: bool) -> Iterator[Advice]:
    if len(product_class.photos) < ENOUGH_PHOTOS:
        yield Advice(
            "few_photos", f"{product_class.name} has too few photos: {len(product_class.photos)}. Add more; 20 is good."
        )
    if expects_template and not product_class.faces:
        yield Advice(
            "no_artwork",
            f"The photos of {product_class.name} share no fixed print, so it gets no check for damage. "
            "If it has one, crop the photos tightly to the face.",
        )
    placed = {photo for face in product_class.faces for photo in face.photos}
    odd = [photo for photo in product_class.photos if placed and photo not in placed]
    if len(product_class.faces) == MOST_FACES and len(odd) >= FEWEST_FOR_ANOTHER_FACE:
        raise BadInputError(
            f"{product_class.name} has over {MOST_FACES} faces. Split it into products that share a lane."
        )
    for face in product_class.faces[1:]:
        count, example = len(face.photos), face.photos[0].path
        yield Advice(
            "another_face", f"{count} photos, such as {example}, were taught as another face of {product_class.name}."
        )
    for photo in odd:
        remedy = f"Another face needs {FEWEST_FOR_ANOTHER_FACE} photos."
        yield Advice(
            "odd", f"{photo.path} is unlike the other photos of {product_class.name}, and was left out. {remedy}"
        )
