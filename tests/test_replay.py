import cv2
import numpy as np
import pytest
from helpers import DATA, json_lines, make_line, needs_data, refusal

from sorter.devices.video import Recording, video_writer
from sorter.files import write_picture
from sorter.harness.replay import replay
from sorter.vision.view import BeltView

WHOLE_BELT = [(0, 32), (0, 479), (639, 479), (639, 32)]


def film(line, frames_per_s=30):
    """The line's frames, and when each carton's middle passes the middle of the view."""
    line.start()
    frames, crossings_s = [], {}
    while line.belt_mm < line.cartons[-1].place_mm + 600:
        moment = line.moment(len(frames) / frames_per_s)
        frames.append(line.camera.draw(moment))
        for index, carton in enumerate(line.cartons):
            if moment.belt_mm >= carton.place_mm > 0:
                crossings_s.setdefault(index, moment.time_s)
    return frames, [(line.cartons[index].product, time_s) for index, time_s in crossings_s.items()]


def write(path, frames):
    with video_writer(path, 30, frames[0].shape[1::-1]) as add:
        for frame in frames:
            add(frame)
    return path


@pytest.fixture(scope="module")
def filmed():
    return film(make_line(cartons=4, feed={"strangers": 0, "first_mm": 700}))


def assert_matches(items, truth):
    assert [item["product"] for item in items] == [product for product, _ in truth]
    assert [item["time_s"] for item in items] == pytest.approx([time_s for _, time_s in truth], abs=0.08)
    assert len({item["id"] for item in items}) == len(truth)


@pytest.mark.parametrize(
    ("turn", "belt"),
    [
        (None, "0,32,0,479,639,479,639,32"),
        (None, "0,479,0,32,639,32,639,479"),
        (cv2.ROTATE_180, "639,32,639,479,0,479,0,32"),
        (cv2.ROTATE_90_CLOCKWISE, "32,0,479,0,479,639,32,639"),
    ],
)
def test_belt_may_run_any_way_with_corners_in_either_sense(tmp_path, filmed, turn, belt):
    frames, truth = filmed
    video = write(tmp_path / "belt.mp4", [frame if turn is None else cv2.rotate(frame, turn) for frame in frames])
    assert_matches(json_lines("replay", video, "--belt", belt), truth)


def test_folder_of_frames_in_number_order_and_annotated_video(tmp_path, filmed):
    frames, truth = filmed
    (folder := tmp_path / "frames").mkdir()
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{index}.jpg"), frame)
    assert_matches(json_lines("replay", folder, "--annotate", tmp_path / "seen.avi"), truth)
    annotated = list(Recording(tmp_path / "seen.avi").frames())
    assert len(annotated) == len(frames)
    assert cv2.absdiff(annotated[40].image_bgr, frames[40]).max() > 100


def test_simulate_writes_a_video_that_replays(tmp_path):
    [result] = json_lines("simulate", "fast", "--cartons", 5, "--video", tmp_path / "fast.avi")
    assert len(json_lines("replay", tmp_path / "fast.avi")) == result["cartons"] == 5


@pytest.mark.parametrize(
    ("scenario", "changes"),
    [
        ("busy-start", {}),
        ("changing-light", {"cartons": 11}),
        ("dirty-belt", {}),
        ("standard", {"events": [{"kind": "stop", "carton": 2, "before_mm": 60, "for_s": 10, "shake_px": 2}]}),
    ],
)
def test_hard_belts_without_an_encoder(tmp_path, recogniser, scenario, changes):
    frames, truth = film(make_line(scenario, **{"cartons": 6, "feed": {"strangers": 0}} | changes))
    items = replay(Recording(write(tmp_path / "belt.mp4", frames)), BeltView.unmeasured(WHOLE_BELT), recogniser)
    assert [item.identification.product for item in items] == [product for product, _ in truth]


@needs_data
@pytest.mark.parametrize(
    ("clip", "belt", "items"),
    [
        ("packs", "367,220,367,322,80,322,80,220", [3]),
        ("produce", "479,120,479,245,0,245,0,120", [4]),
        ("bolt", "0,0,0,269,479,269,479,0", [1]),
        ("eggs", "0,0,0,800,477,800,477,0", range(35, 42)),
        ("pizza", "490,108,545,148,810,84,760,52", (10, 12)),  # one pair starts on the line
        ("flour", "150,358,320,358,285,120,185,120", [1]),
        ("carton", "180,300,205,400,425,350,400,270", [1]),
        ("scraps", "37,237,399,237,399,10,37,10", [3]),
        ("scraps-pair", "37,237,399,237,399,10,37,10", (3, 4, 5)),
    ],
)
def test_real_clips_are_counted_in_time_order_and_nothing_is_named(request, clip, belt, items):
    found = json_lines("replay", DATA / "clips" / f"{clip}.mp4", "--belt", belt)
    assert len(found) in items
    assert all(item["product"] is None and item["reason"] for item in found)
    assert [item["time_s"] for item in found] == sorted(item["time_s"] for item in found)
    if clip == "flour":
        request.applymarker(pytest.mark.xfail(reason="The shade behind the sack is taken for an item"))
    if clip in ("packs", "produce", "bolt", "flour", "carton"):  # each of their items lies alone
        assert "touching" not in [item["reason"] for item in found]


def test_bad_videos_and_corners_are_refused(tmp_path, filmed):
    assert "no video" in refusal("replay", tmp_path / "missing.mp4")
    assert "no frames" in refusal("replay", tmp_path)
    video = write(tmp_path / "whole.avi", filmed[0])
    (tmp_path / "cut.avi").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "breaks off" in refusal("replay", tmp_path / "cut.avi")
    (tmp_path / "noise.mp4").write_bytes(bytes(range(256)) * 50)
    assert "no frames" in refusal("replay", tmp_path / "noise.mp4")
    assert "8 numbers" in refusal("replay", video, "--belt", "1,2,3")
    assert "go round" in refusal("replay", video, "--belt", "0,0,0,479,639,0,639,479")
    assert "outside the 640x512" in refusal("replay", video, "--belt", "0,0,0,900,639,900,639,0")
    assert "itself" in refusal("replay", video, "--annotate", video)


def test_a_short_item_that_overtakes_a_long_one_is_printed_after_it(recogniser, tmp_path):
    for number in range(110):
        frame, x = np.full((240, 400, 3), 70, np.uint8), 8 * number - 330
        frame[30:90, max(0, x - 130) : max(0, x + 130)] = (60, 140, 200)
        frame[150:190, max(0, x - 60) : max(0, x - 20)] = (200, 200, 60)
        write_picture(tmp_path / f"{number}.png", frame)
    view = BeltView.unmeasured([(0, 0), (0, 239), (399, 239), (399, 0)])
    long, short = replay(Recording(tmp_path), view, recogniser)
    assert (long.size_mm[0] > 600, short.size_mm[0] < 120, long.time_s < short.time_s) == (True, True, True)
