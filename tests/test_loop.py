"""The length of the belt's loop, from drawn strips of belt."""

import cv2
import numpy as np
import pytest

from sorter.vision.loop import LoopGauge
from sorter.vision.view import BeltView

VIEW = BeltView([(0, 0), (0, 400), (600, 400), (600, 0)], 1000, 660, parallax=0.1, camera_height_mm=2000)


def measured_cells(rng, loop_cells, travel_cells):
    """The belt has faint blotches and bold hinges, and items hide a third of it."""
    blotches = cv2.resize(rng.normal(0, 1.5, (10, loop_cells // 12)), (loop_cells, VIEW.rows))
    hinges = 25 * (np.arange(loop_cells) % (loop_cells / round(loop_cells / rng.uniform(4, 10))) < 1)
    gauge = LoopGauge(VIEW)
    for travel in range(0, travel_cells, 43):
        seen = (128 + blotches - hinges)[:, (travel - np.arange(VIEW.columns)) % loop_cells]
        picture = (seen[..., None] + rng.normal(0, 2, (*seen.shape, 3))).astype(np.uint8)
        bare, left = np.ones(seen.shape, np.uint8), rng.integers(VIEW.columns - 60)
        picture[20:90, left : left + 60], bare[20:90, left : left + 60] = rng.integers(256, size=3), 0
        gauge.add(picture, bare, travel * VIEW.cell_mm)
    gauge.measure()
    return gauge.length_mm and gauge.length_mm / VIEW.cell_mm


@pytest.mark.parametrize("seed", range(12))
def test_it_finds_one_lap_however_many_have_passed(seed):
    rng = np.random.default_rng(seed)
    loop_cells = int(rng.uniform(3, 30) * VIEW.columns)
    assert measured_cells(rng, loop_cells, int(rng.uniform(2, 8) * loop_cells)) == pytest.approx(loop_cells, abs=1.5)


@pytest.mark.parametrize("seed", range(6))
def test_hinges_alone_give_no_length(seed):
    assert measured_cells(np.random.default_rng(seed), 40 * VIEW.columns, 30 * VIEW.columns) is None
