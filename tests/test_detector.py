"""The shipped detector, on pictures that neither its generator nor the simulator drew; and how it is made."""

import cv2
import numpy as np
import pytest

from sorter.vision.belt_model import BeltModel
from sorter.vision.detector import Detector, one_thread_session
from sorter.vision.planes import NetworkInput
from sorter.vision.view import BeltView

VIEW = BeltView([(0, 0), (0, 699), (999, 699), (999, 0)], 1000, 700, parallax=0)
CELL_MM = VIEW.cell_mm


def belt(seed, colour=(80, 84, 82)):
    return np.random.default_rng(seed).normal(colour, 2.5, (700, 1000, 3)).clip(0, 255).astype(np.uint8)


def shadowed(frame, corners, share=0.55):
    mask = cv2.fillConvexPoly(np.zeros(frame.shape[:2], np.float32), np.int32(corners), 1)
    frame[:] = frame * (1 - (1 - share) * cv2.GaussianBlur(mask, (0, 0), 3))[..., None]


def box(frame, middle, size, angle_deg, colour):
    corners = cv2.boxPoints((middle, size, angle_deg))
    shadowed(frame, cv2.convexHull(np.vstack([corners, corners + np.float32((22, 30))])))
    cv2.fillConvexPoly(frame, np.int32(corners), colour)


def found_in(frame, background=None):
    model = BeltModel.of(VIEW.cells(belt(0) if background is None else background))
    model.judge_light(VIEW.cells(frame))
    return model.detect(VIEW.cells(frame), Detector(VIEW)).found


@pytest.mark.parametrize("seed", range(12))
def test_a_box_is_outlined_without_its_shadow(seed):
    rng, frame = np.random.default_rng(seed), belt(1)
    middle, size = rng.uniform((300, 280), (700, 420)), rng.uniform((120, 70), (380, 260))
    box(frame, middle, size, rng.uniform(0, 180), rng.uniform((120, 0, 0), 255)[rng.permutation(3)].tolist())
    [found] = found_in(frame)
    found_middle, found_size, _ = cv2.minAreaRect(found.hull_mm)
    assert (found.is_whole, found.is_faint) == (True, False)
    assert found_middle == pytest.approx(middle - (499.5, 349.5), abs=1.5 * CELL_MM)
    assert sorted(found_size) == pytest.approx(sorted(size), abs=2.5 * CELL_MM)


def test_round_items_that_touch_are_told_apart_and_share_a_group():
    frame = belt(1)
    for x, y in [(400, 300), (510, 300), (455, 395), (800, 500)]:
        for radius in range(55, 0, -3):
            cv2.circle(frame, (x, y), radius, np.multiply((90, 140, 220), 1 - (radius / 85) ** 2).tolist(), -1)
    groups = [each.group for each in found_in(frame)]
    assert sorted(map(groups.count, groups)) == [1, 3, 3, 3]


def test_an_item_that_the_view_cuts_off_says_which_end():
    frame = belt(1)
    box(frame, (40, 350), (300, 200), 0, (40, 60, 200))
    [found] = found_in(frame)
    assert (found.shows_back, found.shows_front) == (False, True)
    assert found.front_mm == pytest.approx(190 - 500, abs=2 * CELL_MM)


def test_shadow_flicker_dimming_and_fixed_structure_are_no_items(request):
    background, frame = belt(0), belt(1)
    for each in (background, frame):
        each[:140, 450:560] = (30, 200, 230)
    bands = 0.5 + 0.07 * np.sin(np.arange(700) / 40)[:, None, None]
    assert found_in((frame * bands).astype(np.uint8), background) == []
    shadowed(frame, [(100, 700), (250, 300), (330, 320), (220, 700)], 0.7)
    found = found_in((frame * bands).astype(np.uint8), background)
    assert all(each.is_faint for each in found)
    request.applymarker(pytest.mark.xfail(reason="The square tip of a shadow from out of view is a faint detection"))
    assert found == []


def test_a_belt_is_learned_through_a_row_of_items_that_covers_it_most_of_the_time():
    pictures = []
    for step in range(16):
        frame = belt(step)
        for x in range(-200 + 47 * step % 200, 1200, 200):
            cv2.circle(frame, (x, 350), 75, (150, 220, 240), -1)
        pictures.append(VIEW.cells(frame))
    learned = BeltModel.learned(pictures, Detector(VIEW), 0).background.picture_bgr
    assert np.quantile(np.abs(learned - (80, 84, 82)), 0.99) < 20


def test_examples_follow_from_their_seed_and_label_what_was_drawn():
    pytest.importorskip("torch")
    from sorter.training.detector.examples import draw_example

    one, same, other = (
        [draw_example(rng, (48, 80)) for _ in range(60)] for rng in map(np.random.default_rng, (1, 1, 2))
    )
    assert all(np.array_equal(a.planes, b.planes) for a, b in zip(one, same, strict=True))
    assert not np.array_equal(one[0].planes, other[0].planes)
    item, core, top, _ = np.moveaxis([each.answer for each in one], 3, 0)
    assert (core <= item).all()
    assert (top <= item).all()
    unlike_belt = np.abs(np.array([each.planes[..., 3:6] for each in one]) - 128.0).max(axis=3)
    assert np.median(unlike_belt[item > 0]) > 2 * np.median(unlike_belt[item == 0])


def test_a_short_training_learns_and_its_export_agrees_with_it():
    torch = pytest.importorskip("torch")
    from sorter.training.detector.train import Stage, batches, loss_of, to_onnx, train

    with torch.compiler.set_stance("force_eager"):
        untrained, network = train(1, [Stage(1, 0.003, 0)]), train(1, [Stage(80, 0.003, 0), Stage(10, 0.001, 0.5)])
    planes, answers = next(batches(2, Stage(1, 0, 0)))
    with torch.no_grad():
        assert loss_of(network(planes), answers) < 0.8 * loss_of(untrained(planes), answers)
        cells = VIEW.cells(belt(1))[:96, :144]
        planes = NetworkInput(cells[::-1]).planes(cells, np.ones(3)).stacked()[None]
        exact = network(torch.from_numpy(planes)).numpy()
    rounded = one_thread_session(to_onnx(network, 1)).run(None, {"planes": planes})[0]
    assert np.abs(rounded - exact).mean() < 0.1 * np.abs(exact).mean()
