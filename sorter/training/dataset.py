"""Works out what is to be taught, and what the operator should know about the photos. It needs no torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sorter.config.product import ProductFile, Rules, read_product
from sorter.config.recipe import Recipe
from sorter.errors import BadInputError
from sorter.files import photos_by_product, pictures_in
from sorter.identify.model import Model
from sorter.identify.recognise import GOOD
from sorter.parallel import in_order
from sorter.training.faces import FEWEST_FOR_ANOTHER_FACE, MOST_FACES, learn_faces, with_limits
from sorter.training.photos import Photo, load_photos
from sorter.training.product_classes import Advice, Likeness, Method, ProductClass, sort_out

MAX_PRODUCTS, MAX_PHOTOS = 500, 20_000
ENOUGH_PHOTOS = 10
DAMAGED = "damaged"


@dataclass(frozen=True)
class Listing:
    """The files to teach from."""

    folder: Path
    paths: dict[str, list[Path]]
    files: dict[str, ProductFile]
    refused: list[Path]


@dataclass(frozen=True)
class Dataset:
    classes: list[ProductClass]
    refused: list[Photo]
    advice: list[Advice]
    alike: list[Likeness] = field(default_factory=list)


@dataclass(frozen=True)
class Taught:
    model: Model
    changed: list[str]  # the products that were taught, rather than kept
    photos: int
    held_out: int
    held_out_named: int  # the held-out photos that the finished model recognises
    advice: list[Advice]


def listed(folder: Path, refuse: Path | None) -> Listing:
    paths = photos_by_product(folder)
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
    files = {name: read_product(folder / found[0].relative_to(folder).parts[0]) for name, found in paths.items()}
    return Listing(folder, paths, files, refused_paths)


def prepare(folder: Path, refuse: Path | None, recipe: Recipe) -> Dataset:
    """For full training."""
    listing = listed(folder, refuse)
    if refuse and not recipe.can_refuse:
        raise BadInputError("This recipe cannot learn to refuse anything. Leave out --refuse, or --recipe.")
    if len(listing.paths) < 2 and not recipe.can_refuse:
        raise BadInputError(f"This recipe only tells products apart, and {folder} has one. Add another's folder.")
    if ruled := [name for name, file in listing.files.items() if file.rules not in (Rules(), Rules(small_print=False))]:
        raise BadInputError(f"{ruled[0]} allows damage or labels, which only quick teaching can. Leave out --recipe.")
    # Artwork is a way to refuse, so a recipe that cannot refuse leaves everything to its network.
    return gathered(listing, Method(recipe.input_px, recipe.framing, learn_faces if recipe.can_refuse else None))


def gathered(
    listing: Listing,
    method: Method,
    kept: Sequence[ProductClass] = (),
    on_product: Callable[[int, int], None] = lambda *_: None,
) -> Dataset:
    """`kept` are products that were taught before. Their photos are not read."""
    kept_as = {name: each for each in kept for name in each.sizes_mm}
    names = [name for name in listing.paths if name not in kept_as]
    *photos, refused = load_photos(
        [*map(listing.paths.__getitem__, names), listing.refused], method.size_px, method.framing
    )
    faceless = {GOOD, DAMAGED} if DAMAGED in listing.paths else set()  # they show faults or none, on any product

    def learned(job: tuple[str, list[Photo]]) -> ProductClass:
        name, own = job
        faces = [] if name in faceless else method.faces_of(own)
        return ProductClass({name: listing.files[name].lying_mm}, own, faces)

    classes = list(kept)
    for number, done in enumerate(in_order(learned, zip(names, photos, strict=True)), 1):
        classes.append(done.result())
        on_product(number, len(names))
    classes, advice, alike = sort_out(classes, method)
    with_limits([face for each in classes for face in each.faces])
    for each in (each for each in classes if each.photos):
        advice += _about(each, expects_template=bool(method.learn) and not faceless)
        each.photos = [photo for face in each.faces for photo in face.photos] or each.photos
    return Dataset(classes, refused, advice, alike)


def _about(product_class: ProductClass, expects_template: bool) -> Iterator[Advice]:
    name, photos = product_class.name, product_class.photos
    if len(photos) < ENOUGH_PHOTOS:
        yield Advice("few_photos", f"{name} has too few photos: {len(photos)}. Add more; 20 is good.")
    if expects_template and not product_class.faces:
        yield Advice(
            "no_artwork",
            f"The photos of {name} share no fixed print, so it gets no check for damage. "
            "If it has one, crop the photos tightly to the face. If not, --recipe produce names it better.",
        )
    if cut := [photo for photo in photos if photo.corners_xy is not None]:
        yield Advice(
            "cropped", f"{name} was cut out of what lies round it in {len(cut)} photos, such as {cut[0].path}."
        )
    if product_class.faces and 2 * sum(photo.may_show_more for photo in photos) > len(photos):
        yield Advice("uncropped", f"The photos of {name} may be uncropped. If they show more than the face, crop them.")
    placed = {photo for face in product_class.faces for photo in face.photos}
    odd = [photo for photo in photos if placed and photo not in placed]
    if len(product_class.faces) >= MOST_FACES and len(odd) >= FEWEST_FOR_ANOTHER_FACE:
        raise BadInputError(f"{name} has over {MOST_FACES} faces. Split it into products that share a lane.")
    for face in product_class.faces[1:]:
        count, example = len(face.photos), face.photos[0].path
        yield Advice("another_face", f"{count} photos, such as {example}, were taught as another face of {name}.")
    for photo in odd:
        remedy = f"Another face needs {FEWEST_FOR_ANOTHER_FACE} photos."
        yield Advice("odd", f"{photo.path} is unlike the other photos of {name}, and was left out. {remedy}")
