"""Shipping cases that differ in one line of print, and what may be stuck on them."""

import cv2
import numpy as np

from sorter.files import write_picture
from sorter.sim.photos import photograph

LINE_AT = 560, 315  # the start of the small print, which is 12 mm high on a face of 400x150 mm
FONT = cv2.FontFace("sans")


def case(line="12 x 500 ml", brand="AQUILA", ground=(170, 110, 30), font=FONT):
    face = np.full((360, 960, 3), ground, np.uint8)
    cv2.rectangle(face, (0, 0), (959, 50), (40, 200, 240), cv2.FILLED)
    cv2.circle(face, (800, 150), 75, (60, 60, 210), cv2.FILLED)
    cv2.putText(face, brand, (60, 200), (250, 250, 250), FONT, 120, 800)
    cv2.putText(face, line, LINE_AT, (250, 250, 250), font, 40, 500)
    return face


def with_flash(face):
    """A promotion on 3% of it."""
    face = cv2.circle(face.copy(), (330, 285), 57, (30, 220, 250), cv2.FILLED)
    cv2.putText(face, "-20%", (282, 300), (30, 30, 200), FONT, 38, 800)
    return face


def with_label(face, left, top, seed=0):
    """A shipping label on 8% of it."""
    label, rng = np.full((115, 240, 3), 240, np.uint8), np.random.default_rng(seed)
    label[15:65, 20:220] = 240 - 215 * rng.integers(2, size=(1, 50, 1)).repeat(4, axis=1)
    cv2.putText(label, str(rng.integers(10**11)), (20, 100), (25, 25, 25), FONT, 26, 500)
    face = face.copy()
    face[top : top + 115, left : left + 240] = label
    return face


def photo(face, seed=0):
    return photograph(face, np.random.default_rng(seed))


def add_photos(folder, faces, count=5):
    """`faces` is one for all, or gives each photo's from its number."""
    for number in range(count):
        seed = [number, *str(folder).encode()[-40:].rpartition(b"photos")[2]]
        write_picture(folder / f"{number}.jpg", photo(faces(number) if callable(faces) else faces, seed))
