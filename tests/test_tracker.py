"""The tracker, given detections directly."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sorter.records import Position, PositionState, Reason
from sorter.vision.detection import Detection
from sorter.vision.tracker import Tracker
from sorter.vision.view import BeltView

VIEW = BeltView([(0, 0), (0, 699), (999, 699), (999, 0)], 1000, 700, parallax=0)


def detections(*boxes_mm):
    """Each box is (back, front, left, right), and is cut to the view. Those that touch share a group."""
    masks = []
    for back, front, left, right in boxes_mm:
        (x0, y0), (x1, y1) = np.rint(VIEW.mm_to_cells(np.array([[back, left], [front, right]]))).astype(int)
        masks.append(cv2.rectangle(np.zeros((VIEW.rows, VIEW.columns), np.uint8), (x0, y0), (x1, y1), 1, -1))
    masks = [mask for mask in masks if mask.any()]
    groups = cv2.connectedComponents(np.max(masks, axis=0))[1] if masks else None
    outlines = [cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0] for mask in masks]
    return [
        Detection.of(list(each), VIEW, int(groups[mask > 0][0])) for each, mask in zip(outlines, masks, strict=True)
    ]


def ride(boxes_at, positions_mm):
    tracker = Tracker(VIEW)
    for look, belt_mm in enumerate(positions_mm):
        tracker.update(detections(*boxes_at(belt_mm)), Position(belt_mm, PositionState.COUNTED), look / 10)
        for track in tracker.take_reportable():
            track.report()
    return [track for track in (*tracker.passed, *tracker.tracks) if track.is_sure]


def at(belt_mm, place_mm, length_mm, left_mm=-80, right_mm=80):
    return belt_mm - place_mm - length_mm / 2, belt_mm - place_mm + length_mm / 2, left_mm, right_mm


@given(st.integers(20, 110), st.integers(60, 400), st.integers(25, 300), st.integers(0, 20))
def test_each_item_of_a_row_has_one_track_with_its_true_span(step_mm, length_mm, gap_mm, lost_look):
    places_mm = [800 + number * (length_mm + gap_mm) for number in range(3)]

    def boxes_at(belt_mm):
        return [at(belt_mm, place_mm, length_mm) for place_mm in places_mm if belt_mm != lost_look * step_mm]

    tracks = ride(boxes_at, range(0, places_mm[-1] + 800, step_mm))
    spans = [(place_mm - length_mm / 2, place_mm + length_mm / 2) for place_mm in places_mm]
    assert np.array([track.span for track in tracks]) == pytest.approx(np.array(spans), abs=2 * VIEW.cell_mm)
    assert not any(track.has_moved or track.is_touching for track in tracks)


def test_one_look_in_which_an_item_seems_two_does_not_split_it():
    def boxes_at(belt_mm):
        return [at(belt_mm, 700, 200), at(belt_mm, 900, 200)] if belt_mm == 800 else [at(belt_mm, 800, 400)]

    [track] = ride(boxes_at, range(0, 1100, 100))
    assert not track.is_touching


def test_one_look_in_which_two_items_seem_one_does_not_join_them():
    def boxes_at(belt_mm):
        return [at(belt_mm, 800, 400)] if belt_mm == 800 else [at(belt_mm, 700, 200), at(belt_mm, 900, 200)]

    assert [track.is_touching for track in ride(boxes_at, range(0, 1100, 100))] == [True, True]


def test_items_that_entered_as_one_are_two_once_the_detector_keeps_saying_so():
    def boxes_at(belt_mm):
        halves = [at(belt_mm, 800, 200, -150, 0), at(belt_mm, 800, 200, 0, 100)]
        return halves if belt_mm > 400 else [at(belt_mm, 800, 200, -150, 100)]

    tracks = ride(boxes_at, range(0, 1100, 50))
    assert [(track.is_touching, track.crossed_s is not None) for track in tracks] == [(True, True)] * 2


def test_what_stands_is_structure_and_what_passes_it_keeps_its_own_track():
    standing, passing = ride(lambda belt_mm: [(-50, 50, -340, -80), at(belt_mm, 800, 200)], range(0, 1100, 100))
    assert (standing.has_overstayed(VIEW), standing.has_ridden) == (True, False)
    assert (passing.has_overstayed(VIEW), passing.has_moved) == (False, False)


def test_an_item_three_views_long_is_one_track_and_no_structure():
    [track] = ride(lambda belt_mm: [at(belt_mm, 2200, 3000)], range(0, 4100, 100))
    assert track.span == pytest.approx((700, 3700), abs=2 * VIEW.cell_mm)
    assert (track.has_overstayed(VIEW), track.time_s) == (False, pytest.approx(2.2, abs=0.11))


def test_an_item_that_the_belt_brings_back_is_the_same_item():
    there_and_back = [*range(0, 2000, 100), *range(2000, 600, -100), *range(600, 1200, 100)]
    assert len(ride(lambda belt_mm: [at(belt_mm, 800, 200)], there_and_back)) == 1


def test_an_item_that_is_held_back_has_moved_and_occupies_all_the_belt_that_it_touched():
    [track] = ride(lambda belt_mm: [at(belt_mm, 800 + np.clip(belt_mm - 600, 0, 150), 200)], range(0, 1200, 50))
    assert track.has_moved
    assert track.span.tail_mm >= 1050 - VIEW.cell_mm


def test_a_flicker_is_never_sure():
    assert ride(lambda belt_mm: [at(belt_mm, 300, 60)] * (belt_mm == 300), range(0, 1000, 100)) == []


@pytest.mark.parametrize("phase_mm", range(0, 100, 7))
def test_an_item_that_runs_back_out_of_the_entry_and_returns_is_the_same_item(phase_mm):
    positions_mm = np.array([*range(0, 1200, 100), *range(1200, -300, -100), *range(-300, 1200, 100)]) + phase_mm
    assert len(ride(lambda belt_mm: [at(belt_mm, 800, 200)], positions_mm.tolist())) == 1


def test_two_items_that_merge_late_occupy_all_their_belt_and_may_have_no_name():
    def boxes_at(belt_mm):
        return [at(belt_mm, 800, 400), at(belt_mm, 1170, 300)] if belt_mm < 800 else [at(belt_mm, 960, 720)]

    [track] = ride(boxes_at, range(0, 2000, 50))
    assert track.span.lead_mm <= 600 < 1320 <= track.span.tail_mm + VIEW.cell_mm
    assert track.report().identification.reason in (Reason.TOUCHING, Reason.NO_VIEW)


def test_an_item_that_is_put_down_beside_one_that_is_leaving_is_tracked():
    def boxes_at(belt_mm):
        return [at(belt_mm, 800, 300)] + [at(belt_mm, 850, 100, 200, 300)] * (belt_mm >= 1175)

    assert len(ride(boxes_at, range(0, 1400, 25))) == 2
