"""Each kind of camera, and the moment that its frames carry."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from urllib.parse import quote

import numpy as np
import pytest
from helpers import ROOT, needs, sorter, until
from hypothesis import given
from hypothesis import strategies as st
from streams import PASSWORD, mjpeg_server, rtsp_server

from sorter.config.devices import CameraConfig
from sorter.devices.address import Address
from sorter.devices.aravis import library
from sorter.devices.camera import open_camera
from sorter.devices.clock import CameraClock
from sorter.errors import BadInputError, DeviceError
from sorter.files import write_picture

PERIOD_S = 0.02


@needs("unshare", "ip")
def test_aravis_over_the_real_protocol():
    try:
        library()
    except BadInputError as error:
        pytest.skip(str(error))
    apart = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
    if subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace, since discovery broadcasts")
    script = 'ip link set lo up && exec "$0" -m pytest -q -p no:cacheprovider tests/aravis_cases.py'
    done = subprocess.run([*apart, "sh", "-c", script, sys.executable], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-1000:]


@pytest.mark.parametrize("server", [mjpeg_server, rtsp_server])
def test_c1_c7_a_stream_sorts_and_comes_back_and_its_password_is_told_nowhere(rig, server):
    station = rig(cartons=300, belt={"speed_mm_s": 600}, gates={"count": 1}, feed={"first_mm": 1800})
    with server(lambda: station.server.next_frame()[1]) as source:
        station.write({"camera": {"source": source, "delay_ms": 15}})
        station.start().sorted_after(2)
        station.inject("camera_down", for_s=3)
        until(lambda: station.logged("fault", fault="no_frames"))
        station.sorted_after(3)
        box = sorter("blackbox", "-c", station.path)
        station.stop()
        checked = sorter("check", "-c", station.path)
    assert "Its delay varies by" in checked.stdout
    assert all(carton.carried_mm > 1.8 * carton.reach_mm[0] for carton in station.line.cartons if carton.moved_by_lane)
    told = b"".join(path.read_bytes() for path in station.folder.rglob("*") if path.is_file() and path != station.path)
    told += (checked.stdout + checked.stderr + box.stdout).encode()
    assert box.returncode == 0
    assert not any(secret.encode() in told for secret in (PASSWORD, quote(PASSWORD, safe="")))


@pytest.mark.parametrize("server", [mjpeg_server, rtsp_server])
def test_c7_a_wrong_password_is_explained(server):
    with server(lambda: None) as source, pytest.raises(DeviceError, match="user and password") as refusal:
        next(open_camera(CameraConfig(source=source.replace(PASSWORD, "secret"))).frames())
    assert "secret" not in str(refusal.value)


@given(st.text("ab1@#/:? é", min_size=1), st.booleans())
def test_c7_a_password_may_be_typed_as_it_is(password, is_encoded):
    address = Address.parse(f"rtsp://admin:{quote(password, safe='') if is_encoded else password}@camera:554/a/b?c=1")
    assert (address.user, address.password, address.path) == ("admin", password, "/a/b?c=1")
    assert str(address) == "rtsp://camera:554"


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_c1_a_stream_that_sends_nothing_is_a_fault_and_sigterm_still_works(rig, scheme):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        station = rig(settings={"camera": {"source": f"{scheme}://127.0.0.1:{mute.getsockname()[1]}/"}}).start()
        with mute.accept()[0], mute.accept()[0]:  # it has tried again
            assert station.logged("fault", fault="no_frames")
            station.stop()


@pytest.mark.parametrize("with_lengths", [True, False])
def test_c2_mjpeg_frames_that_piled_up_are_dropped(with_lengths):
    def clock_face():
        time.sleep(PERIOD_S)
        return np.full((16, 16, 3), (time.monotonic() - start_s) * 20, np.uint8)

    start_s = time.monotonic()
    with (
        mjpeg_server(clock_face, with_lengths) as source,
        closing(open_camera(CameraConfig(source=source)).frames()) as frames,
    ):
        next(frames)
        time.sleep(1.5)
        for frame in islice(frames, 5):
            assert frame.image_bgr.mean() / 20 == pytest.approx(frame.time_s - start_s, abs=0.4)


STAMPS = {
    "1 ns": lambda index: 5 + index * 20_000_000,
    "8 ns": lambda index: 5 + index * 2_500_000,
    "zero": lambda index: 0,
    "repeating": lambda index: 5 + index // 2 * 40_000_000,
    "going back": lambda index: 5 + index % 70 * 20_000_000,
    "leaping": lambda index: 5 + index * 20_000_000 + (index > 90) * 10**12,
}


@pytest.mark.parametrize("stamps", STAMPS)
@given(st.lists(st.floats(0, 0.002), min_size=200, max_size=200))
def test_c5_odd_timestamps_give_the_same_times(stamps, delays_s):
    clock = CameraClock(tick_s=None)
    for index, delay_s in enumerate(delays_s):
        time_s, uncertainty_s = clock.stamp(STAMPS[stamps](index), 100 + index * PERIOD_S + delay_s)
        assert time_s == pytest.approx(100 + index * PERIOD_S, abs=0.004)
        assert uncertainty_s < 0.005


def test_a_varying_delay_is_taken_out_and_counted():
    clock, rng = CameraClock(tick_s=0.001), np.random.default_rng(0)
    arrived_s = np.maximum.accumulate(np.arange(300) * PERIOD_S + rng.uniform(0, 0.04, 300))
    stamped = np.array([clock.stamp(1 + 20 * index, arrived_s[index]) for index in range(300)])[150:]
    assert np.abs(stamped[:, 0] - np.arange(150, 300) * PERIOD_S).max() < 0.005
    assert stamped[:, 1].min() > 0.02


def test_a_folder_is_paced_like_a_camera(tmp_path):
    for number in range(4):
        write_picture(tmp_path / f"{number}.png", np.zeros((8, 8, 3), np.uint8))
    seen = [
        (frame.time_s, time.monotonic())
        for frame in open_camera(CameraConfig(source=str(tmp_path), frames_per_s=10)).frames()
    ]
    assert np.diff([time_s for time_s, _ in seen]) == pytest.approx([0.1] * 3)
    assert all(time_s <= now_s for time_s, now_s in seen)


def test_c7_a_mistyped_address_is_refused_without_its_password():
    with pytest.raises(BadInputError, match="must be") as refusal:
        open_camera(CameraConfig(source="rtsp:/admin:secret@camera/1"))
    assert "secret" not in str(refusal.value)


def test_an_absent_usb_camera_is_waited_for():
    with pytest.raises(DeviceError, match="Plug the camera in"):
        next(open_camera(CameraConfig(source="/dev/video987")).frames())
