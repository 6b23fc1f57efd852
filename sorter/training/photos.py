"""Loads the teaching photos, and refuses a bad set before any training starts."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from sorter.config.recipe import Framing
from sorter.errors import BadInputError
from sorter.files import read_picture
from sorter.identify.preprocess import fingerprint, framed
from sorter.records import Array

MIN_SIDE_PX = 16
MOST_PROBLEMS_TOLD = 20


@dataclass(frozen=True, slots=True, eq=False)
class Photo:
    path: Path
    square_bgr: Array  # upright, at the network's size
    aspect: float  # long side over short side, before it was made square
    fingerprint: str


def load_photos(groups: Sequence[Sequence[Path]], size_px: int, framing: Framing = "stretched") -> list[list[Photo]]:
    """The distinct photos of each group. A photo may be in only one."""

    def load(path: Path) -> Photo | str:
        try:
            picture = read_picture(path)
        except BadInputError as error:
            return str(error)
        short_px, long_px = sorted(picture.shape[:2])
        if short_px < MIN_SIDE_PX:
            return f"{path} is under {MIN_SIDE_PX} pixels across. Use a larger photo."
        square_bgr = framed(picture, size_px, framing)
        return Photo(path, square_bgr, long_px / short_px, fingerprint(square_bgr))

    loaded: list[list[Photo]] = [[] for _ in groups]
    problems = []
    first_copies: dict[str, tuple[Photo, int]] = {}
    with ThreadPoolExecutor(2) as pool:  # two, since a large photo takes hundreds of MB while it is decoded
        for group, paths in enumerate(groups):
            for photo in pool.map(load, paths):
                if isinstance(photo, str):
                    problems.append(photo)
                    continue
                first, first_group = first_copies.setdefault(photo.fingerprint, (photo, group))
                if first is photo:
                    loaded[group].append(photo)
                elif first_group != group:
                    problems.append(f"{first.path} and {photo.path} are the same photo. Keep it in one folder only.")
    if problems:
        more = len(problems) - MOST_PROBLEMS_TOLD
        raise BadInputError("\n".join(problems[:MOST_PROBLEMS_TOLD] + [f"And {more} more."] * (more > 0)))
    return loaded
