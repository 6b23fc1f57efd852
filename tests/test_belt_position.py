"""The belt's position, given counts and frames directly."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sorter.belt.events import BeltEvent
from sorter.belt.gauge import item_travel_over_gap
from sorter.belt.picture import PictureOdometer
from sorter.belt.position import BeltPosition
from sorter.records import Frame, ItemBox, PositionState
from sorter.vision.view import BeltView

VIEW = BeltView([(0, 0), (0, 299), (499, 299), (499, 0)], 499, 299, parallax=0)  # one mm to a pixel
GRAIN = cv2.GaussianBlur(np.random.default_rng(0).normal(90, 14, (300, 4000)), (0, 0), 1).astype(np.uint8)
STEP_S, STEP_MM, COUNTS_PER_MM = 0.02, 10, 4


def picture(belt_mm, has_grain=True, has_cartons=True):
    loop = GRAIN.copy() if has_grain else np.full_like(GRAIN, 90)
    for left in range(0, 4000 * has_cartons, 400):
        loop[80 + left // 50 : 160 + left // 50, left : left + 130] = 220
    return cv2.cvtColor(np.roll(loop, belt_mm, axis=1)[:, :500].copy(), cv2.COLOR_GRAY2BGR)


def run(steps, count_at, has_encoder=True, **look):
    """`count_at` gives the encoder's count at a step, or None for no reading."""
    belt, positions, events = BeltPosition(VIEW, COUNTS_PER_MM, has_encoder), [], []
    for step in range(1, steps):
        time_s = step * STEP_S
        if (count := count_at(step)) is not None:
            belt.add_count(round(1000 * time_s), count % 2**32, time_s)
        belt.add_frame(Frame(picture(step * STEP_MM, **look), time_s))
        positions += [position for _, position in belt.placed_frames(time_s, False, lambda: True)]
        events += belt.take_events()
    return belt, positions, events


def states_of(positions):
    states = [position.state for position in positions]
    return [state for state, before in zip(states, [None, *states], strict=False) if state != before]


@settings(max_examples=25)
@given(st.integers(-25, 110))
def test_the_picture_gives_the_travel(travel_mm):
    odometer = PictureOdometer(VIEW)
    odometer.add(picture(0))
    assert odometer.grain_travel_mm() is odometer.rough_travel_mm(0) is None
    odometer.add(picture(travel_mm))
    assert odometer.grain_travel_mm() == pytest.approx(travel_mm, abs=0.3)
    assert odometer.rough_travel_mm(travel_mm / 2) == pytest.approx(travel_mm, abs=VIEW.cell_mm)


def test_counts_that_wrap_place_each_frame_and_map_back_to_counts():
    belt, positions, events = run(30, lambda step: 2**32 - 500 + step * STEP_MM * COUNTS_PER_MM)
    assert states_of(positions)[-1] is PositionState.COUNTED
    assert np.diff([position.belt_mm for position in positions[2:]]) == pytest.approx(STEP_MM, abs=0.01)
    assert belt.to_count(positions[-1].belt_mm) == 29 * STEP_MM * COUNTS_PER_MM - 500
    assert events == [BeltEvent.BREAK]


def test_the_picture_carries_the_position_through_a_silence_without_a_step():
    _, positions, events = run(90, lambda step: None if 15 < step < 60 else step * STEP_MM * COUNTS_PER_MM)
    assert states_of(positions[3:])[:3] == [PositionState.COUNTED, PositionState.LOST, PositionState.ESTIMATED]
    assert positions[-1].is_counted
    assert np.diff([position.belt_mm for position in positions[3:]]) == pytest.approx(STEP_MM, abs=2)
    assert events.count(BeltEvent.BREAK) == 3


def test_a_count_that_leaps_voids_the_counts_and_leaves_the_position_whole():
    _, positions, events = run(40, lambda step: (step * STEP_MM + 5000 * (step > 20)) * COUNTS_PER_MM)
    assert events[1:4] == [BeltEvent.JUMPED, BeltEvent.COUNTS_VOID, BeltEvent.BREAK]
    assert positions[-1].belt_mm - positions[5].belt_mm == pytest.approx(33 * STEP_MM, abs=3)


def test_an_encoder_that_stands_while_the_picture_runs_has_stalled():
    assert BeltEvent.STALLED in run(40, lambda step: 7)[2]


def test_with_no_encoder_the_grain_is_counted_and_cartons_alone_only_give_an_estimate():
    _, positions, _ = run(30, lambda step: None, has_encoder=False)
    assert positions[-1].is_counted
    assert positions[-1].belt_mm - positions[-21].belt_mm == pytest.approx(20 * STEP_MM, abs=1)
    _, positions, events = run(30, lambda step: None, has_encoder=False, has_grain=False)
    assert (positions[-1].state, BeltEvent.NO_GRAIN in events) == (PositionState.ESTIMATED, True)


def test_one_end_of_an_item_tells_the_travel_over_a_gap_in_the_frames():
    def travel(item_id, across_mm, counted_mm):
        before, now = (
            ItemBox(1, (60, 250), (0, 120), (True, False)),
            ItemBox(item_id, (100, 250), across_mm, (False, False)),
        )
        return item_travel_over_gap([before], [now], counted_mm, VIEW)

    assert travel(1, (5, 120), 130).mm == travel(2, (5, 120), 130).mm == 40  # its track may have been lost
    assert travel(2, (-140, -20), 130) is None  # in another row
    assert travel(2, (5, 120), 200) is None  # the first may have left
