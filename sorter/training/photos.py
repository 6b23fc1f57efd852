"""Loads the teaching photos, and refuses a bad set before any training starts."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sorter.config.recipe import Framing
from sorter.errors import BadInputError
from sorter.files import COLLECTED, read_picture
from sorter.identify.background import outline_in, part_of
from sorter.identify.preprocess import fingerprint, framed, long_side_up
from sorter.records import Array
from sorter.vision.view import AMPLE_PIXELS

MIN_SIDE_PX = 16
MOST_PROBLEMS_TOLD = 20
SAME_PLACE_SHARE = 0.03
CAMERA_ASPECTS, CAMERA_PIXELS = (1, 4 / 3, 3 / 2, 16 / 9), 1_000_000  # of a photo that nobody has cropped


@dataclass(frozen=True, slots=True, eq=False)
class Photo:
    path: Path
    square_bgr: Array  # upright, at the network's size
    aspect: float  # long side over short side, before it was made square
    fingerprint: str
    corners_xy: Array | None = None  # of the face, if the photo shows more
    may_show_more: bool = False  # or else the face has a panel on a plain ground

    def face_bgr(self) -> Array:
        """With its long side up, and all its small print. It is read again, since thousands would fill the memory."""
        picture = read_picture(self.path)
        return _ample(picture if self.corners_xy is None else part_of(picture, self.corners_xy))


class _Read(NamedTuple):
    whole: Photo
    part: Photo | None = None  # something four-sided that stands out from the rim
    is_uncut: bool = False  # it has a camera's own size


def load_photos(groups: Sequence[Sequence[Path]], size_px: int, framing: Framing = "stretched") -> list[list[Photo]]:
    """The distinct photos of each group. A photo may be in only one."""
    loaded: list[list[Photo]] = []
    problems = []
    first_copies: dict[str, tuple[Photo, int]] = {}
    with ThreadPoolExecutor(2) as pool:  # two, since a large photo takes hundreds of MB while it is decoded
        for group, paths in enumerate(groups):
            distinct = []
            for read in pool.map(lambda path: _read(path, size_px, framing), paths):
                if isinstance(read, str):
                    problems.append(read)
                    continue
                first, first_group = first_copies.setdefault(read.whole.fingerprint, (read.whole, group))
                if first is read.whole:
                    distinct.append(read)
                elif first_group != group:
                    problems.append(
                        f"{first.path} and {read.whole.path} are the same photo. Keep it in one folder only."
                    )
            loaded.append(_faces_in(distinct))
    if problems:
        more = len(problems) - MOST_PROBLEMS_TOLD
        raise BadInputError("\n".join(problems[:MOST_PROBLEMS_TOLD] + [f"And {more} more."] * (more > 0)))
    return loaded


def _read(path: Path, size_px: int, framing: Framing) -> _Read | str:
    try:
        picture = read_picture(path)
    except BadInputError as error:
        return str(error)
    short_px, long_px = sorted(picture.shape[:2])
    if short_px < MIN_SIDE_PX:
        return f"{path} is under {MIN_SIDE_PX} pixels across. Use a larger photo."
    square_bgr = framed(picture, size_px, framing)
    whole = Photo(path, square_bgr, long_px / short_px, fingerprint(square_bgr))
    if framing != "stretched" or COLLECTED.fullmatch(path.name) or (corners_xy := outline_in(picture)) is None:
        return _Read(whole)
    face_bgr = long_side_up(part_of(picture, corners_xy))
    part = Photo(
        path, framed(face_bgr, size_px, framing), len(face_bgr) / face_bgr.shape[1], whole.fingerprint, corners_xy
    )
    is_uncut = short_px * long_px > CAMERA_PIXELS and any(
        abs(whole.aspect / each - 1) < 0.005 for each in CAMERA_ASPECTS
    )
    return _Read(whole, part, is_uncut)


def _faces_in(reads: Sequence[_Read]) -> list[Photo]:
    """A carton lies elsewhere on the table in each photo. What is printed on a plain face does not."""
    outlines_xy = [each.part.corners_xy for each in reads if each.part and each.part.corners_xy is not None]
    places = np.array([[*np.abs(each.mean(axis=0) - 0.5), *np.ptp(each, axis=0)] for each in outlines_xy])
    in_one_place = [(np.abs(places - each).max(axis=1) < SAME_PLACE_SHARE).sum() for each in places]
    steady = sum(count >= min(3, len(places)) for count in in_one_place)
    are_loose = 2 * len(places) >= len(reads) and 2 * steady < len(places)
    return [
        part if part and (are_loose or is_uncut) else replace(whole, may_show_more=bool(part))
        for whole, part, is_uncut in reads
    ]


def _ample(picture_bgr: Array) -> Array:
    scale = math.sqrt(3 * AMPLE_PIXELS / picture_bgr.size)
    if scale < 1:
        picture_bgr = cv2.resize(picture_bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return long_side_up(picture_bgr)
