"""A reject's picture: the crop as it was, to teach from, and beside it the same with its differences marked."""

from pathlib import Path

import cv2
import numpy as np

from sorter.files import read_picture
from sorter.identify.evidence import draw_evidence
from sorter.records import Array, Evidence


def picture_name(record_id: int) -> str:
    return f"{record_id}.jpg"


def encoded(evidence: Evidence) -> bytes:
    halves = [draw_evidence(evidence._replace(differences=[])), draw_evidence(evidence)]
    return cv2.imencode(".jpg", np.hstack(halves))[1].tobytes()


def crop_of(folder: Path, record_id: int) -> Array:
    both_halves = read_picture(folder / picture_name(record_id))
    return both_halves[:, : both_halves.shape[1] // 2]
