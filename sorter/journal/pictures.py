"""A reject's picture: the crop as it was, to teach from, and beside it the same with its differences marked."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np

from sorter.errors import BadInputError
from sorter.files import read_picture
from sorter.identify.evidence import draw_evidence
from sorter.journal.schema import connect
from sorter.journal.state import State
from sorter.journal.totals import last_rejects
from sorter.records import Array, Evidence, Reason

LEAST_HEIGHT_PX, RECENT_REJECTS = 128, 1000


def picture_name(record_id: int) -> str:
    return f"{record_id}.jpg"


def encoded(evidence: Evidence) -> bytes:
    height_px = max(LEAST_HEIGHT_PX, len(evidence.crop_bgr))  # its small print is taught from it
    halves = [draw_evidence(each, height_px) for each in (evidence._replace(differences=[]), evidence)]
    return cv2.imencode(".jpg", np.hstack(halves))[1].tobytes()


def crop_of(folder: Path, record_id: int) -> Array:
    both_halves = read_picture(folder / picture_name(record_id))
    return both_halves[:, : both_halves.shape[1] // 2]


def unknown_crops(state: State, most: int) -> Iterator[tuple[int, Array]]:
    """Of the latest records of unknown items that nobody has filed under a product."""
    filed = {path.stem for path in state.photos.glob("[!.]*/reject-*.png")}
    with closing(connect(state.folder)) as journal:
        rows = last_rejects(journal, RECENT_REJECTS)
    ids = [row["id"] for row in rows if row["reason"] == Reason.UNKNOWN and f"reject-{row['id']}" not in filed]
    for record_id in ids[:most]:
        with suppress(BadInputError):  # its picture is gone
            yield record_id, crop_of(state.rejects, record_id)
