"""Loads the teaching photos, and refuses a bad set before any training starts."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from sorter.errors import BadInputError
from sorter.files import photos_by_product, read_picture
from sorter.records import Array
from sorter.vision.preprocess import upright

MIN_PHOTOS = 2  # one to learn from and one to fit the threshold on


@dataclass(frozen=True, slots=True)
class Face:
    square_bgr: Array  # upright, at the network's size
    aspect: float  # long side over short side, before it was stretched
    label: int


def load_faces(folder: Path, size_px: int) -> tuple[list[str], list[Face]]:
    """The product names, and one face for each distinct photo."""
    photos = photos_by_product(folder)
    faces: list[Face] = []
    first_copy: dict[bytes, tuple[Path, int]] = {}
    for label, (product, paths) in enumerate(photos.items()):
        before = len(faces)
        for path in paths:
            picture = read_picture(path)
            digest = hashlib.sha256(picture.data).digest()
            first_path, first_label = first_copy.setdefault(digest, (path, label))
            if first_label != label:
                raise BadInputError(f"{first_path} and {path} are the same photo. Keep it in one product only.")
            if first_path == path:
                sides = picture.shape[:2]
                faces.append(Face(upright(picture, size_px), max(sides) / min(sides), label))
        if len(faces) - before < MIN_PHOTOS:
            raise BadInputError(f"{product} needs at least {MIN_PHOTOS} different photos. Add more; 20 is good.")
    return list(photos), faces
