"""Reading users' pictures and folders, and replacing files atomically."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from sorter import MAX_IMAGE_PIXELS
from sorter.errors import BadInputError
from sorter.records import Array

ASSETS = Path(__file__).parent / "assets"
SHIPPED_MODEL = ASSETS / "models" / "cartons.model"
SHIPPED_DETECTOR = ASSETS / "models" / "detector.onnx"
SHIPPED_FEATURES = ASSETS / "models" / "features.onnx"

# Kinds that OpenCV cannot read are listed too, so that such a photo gets a message and is not passed over.
PICTURE_SUFFIXES = {f".{kind}" for kind in "avif bmp gif heic heif jfif jpeg jpg pgm png ppm tif tiff webp".split()}  # noqa: SIM905
PRODUCT_FILE = "product.toml"
COLLECTED = re.compile(r"(?:reject|(?P<collection>\d{8}-\d{6}))-\d+\.png")  # the names of a station's own crops
SLASH = "%2F"  # in the folder of a product whose name has one
LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def read_picture(path: Path) -> Array:
    """A picture as 8-bit BGR, turned as its EXIF says."""
    try:
        if path.suffix.lower() in (".heic", ".heif"):
            return _read_heic(path)
        # imdecode refuses a truncated JPEG, which imread would fill up with grey.
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except cv2.error, ValueError, EOFError, RuntimeError, SyntaxError:  # the others are libheif's
        picture = None
    if picture is None:
        raise BadInputError(
            f"{path} is empty, cut short, over {MAX_IMAGE_PIXELS // 10**6} megapixels or not a picture. "
            "Save it again as JPEG or PNG, or remove it."
        )
    return picture


def _read_heic(path: Path) -> Array:
    try:
        import pi_heif
    except ModuleNotFoundError:
        raise BadInputError(f"{path} is a HEIC photo. Run `pip install pi-heif`, or save it as JPEG.") from None
    with path.open("rb") as file:
        photo = pi_heif.open_heif(file, bgr_mode=True)
        if math.prod(photo.size) > MAX_IMAGE_PIXELS:
            raise ValueError
        return np.ascontiguousarray(np.atleast_3d(photo)[..., [0, 0, 0] if photo.mode[0] == "L" else [0, 1, 2]])


def write_picture(path: Path, picture_bgr: Array) -> None:
    with replacing(path) as scratch:
        cv2.imencode(path.suffix, picture_bgr)[1].tofile(scratch)


def _entries(folder: Path) -> list[Path]:
    """A folder's entries in the order a person expects (2 before 10), less what file managers leave."""
    try:
        entries = [path for path in folder.iterdir() if path.name[0] != "." and path.name not in LITTER]
    except OSError as error:
        raise BadInputError(f"Cannot read the folder {folder}: {error.strerror}. Check the path.") from error
    return sorted(entries, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(20), path.name), path.name))


def pictures_in(folder: Path) -> list[Path]:
    """The picture files in a folder and its subfolders."""
    pictures = []
    for path in _entries(folder):
        if path.is_dir():
            pictures += pictures_in(path)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            pictures.append(path)
    return pictures


def product_name(text: str) -> str:
    """One spelling for names that look the same: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def folder_name(product: str) -> str:
    name = product.replace("/", SLASH)
    is_plain = not any(unicodedata.category(c) in ("Cs", "Cc") for c in name) and SLASH not in product
    if not (is_plain and 0 < len(name.encode()) <= 200) or name[0] == "." or name in LITTER:
        raise BadInputError(
            f"{product!r:.80} cannot be a product's name. Use up to 60 letters, with no point at the start."
        )
    return name


def product_folders(folder: Path) -> dict[str, Path]:
    return {_product_of(path): path for path in filter(Path.is_dir, _entries(folder))}


def _product_of(folder: Path) -> str:
    if any(unicodedata.category(c) in ("Cs", "Cc") for c in folder.name):
        raise BadInputError(f"The folder name {folder.name!a} is not plain UTF-8 text. Rename it.")
    return product_name(folder.name).replace(SLASH, "/")


def photos_by_product(folder: Path) -> dict[str, list[Path]]:
    """The photos in a folder that holds one subfolder for each product. One may hold only its settings."""
    products: dict[str, list[Path]] = {}
    for path in filter(Path.is_dir, _entries(folder)):
        if photos := pictures_in(path):
            products.setdefault(_product_of(path), []).extend(photos)
        elif not (path / PRODUCT_FILE).exists():
            raise BadInputError(f"{path} holds no JPEG, PNG, HEIC, BMP, TIFF or WebP photo. Add some, or remove it.")
    if not products:
        raise BadInputError(
            f"{folder} has no subfolders with photos. Put each product's photos in a folder of its name."
        )
    if "test" in products and (parts := products.keys() & {"teach", "train"}):
        raise BadInputError(
            f"{folder} is split into {min(parts)} and test, which are no products. Give {folder / min(parts)}."
        )
    return products


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block has finished without an error.

    It is tried on entry, so that a path that cannot be written is refused before any long work.
    """
    if path.is_dir():
        raise BadInputError(f"{path} is a folder. Give the name of a file.")
    scratch = path.with_name(f".{path.stem}.{os.getpid()}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch.touch()
        scratch.unlink()
    except OSError as error:
        raise BadInputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    try:
        yield scratch
        with scratch.open("rb") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
