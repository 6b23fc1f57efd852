"""Against Aravis's fake GigE Vision camera. test_cameras.py runs these in a network that has only loopback."""

import ctypes
import time
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from helpers import sorter, until

from sorter.config.devices import CameraConfig
from sorter.devices.aravis import BUFFERS
from sorter.devices.camera import open_camera
from sorter.errors import DeviceError

assert Path("/proc/net/route").read_text().count("\n") <= 1, "with a route, discovery would leave this machine"

ARAVIS, GOBJECT = ctypes.CDLL("libaravis-0.8.so.0"), ctypes.CDLL("libgobject-2.0.so.0")
Pointer = ctypes.c_void_p
FILL = ctypes.CFUNCTYPE(None, Pointer, Pointer, ctypes.c_uint32, ctypes.c_uint32, ctypes.c_uint32)
for function in (ARAVIS.arv_gv_fake_camera_new, ARAVIS.arv_gv_fake_camera_get_fake_camera, ARAVIS.arv_buffer_get_data):
    function.restype = Pointer
ORDERS = {0x01080008: "GRBG", 0x01080009: "RGGB", 0x0108000A: "GBRG", 0x0108000B: "BGGR"}
SOURCE = "aravis://127.0.0.1"


def as_sent(picture_bgr, pixel_format):
    if pixel_format not in ORDERS:
        return picture_bgr[..., 1] if pixel_format == 0x01080001 else picture_bgr[..., ::-1]
    mosaic = np.empty(picture_bgr.shape[:2], np.uint8)
    for place, colour in enumerate(ORDERS[pixel_format]):
        cells = np.s_[place // 2 :: 2, place % 2 :: 2]
        mosaic[cells] = picture_bgr[cells][..., "BGR".index(colour)]
    return mosaic


@contextmanager
def fake_camera(picture):
    """Yields a function that sets the share of packets lost, and a list with the last exposure and gain."""
    settings = []

    @FILL
    def fill(buffer, _, exposure_us, gain, pixel_format):
        settings[:] = exposure_us, gain
        size, data = ctypes.c_size_t(), np.ascontiguousarray(as_sent(picture(), pixel_format))
        ctypes.memmove(ARAVIS.arv_buffer_get_data(Pointer(buffer), ctypes.byref(size)), data.ctypes.data, data.size)

    camera = Pointer(ARAVIS.arv_gv_fake_camera_new(b"lo", b"1"))
    ARAVIS.arv_fake_camera_set_fill_pattern(Pointer(ARAVIS.arv_gv_fake_camera_get_fake_camera(camera)), fill, None)
    try:
        yield lambda share: GOBJECT.g_object_set(camera, b"gvsp-lost-ratio", ctypes.c_double(share), None), settings
    finally:
        GOBJECT.g_object_unref(camera)


def small_camera(**settings):
    return open_camera(CameraConfig(source=SOURCE, region_px=(0, 0, 128, 96), frames_per_s=50, **settings))


@pytest.mark.parametrize("pixel_format", ["BayerRG8", "BayerGR8", "BayerGB8", "BayerBG8", "RGB8", "Mono8"])
def test_c3_a_red_scene_is_red(pixel_format):
    scene = np.full((96, 128, 3), (10, 40, 200), np.uint8)
    camera = small_camera(pixel_format=pixel_format, exposure_ms=2, gain_db=3)
    with fake_camera(lambda: scene) as (_, settings), closing(camera.frames()) as frames:
        first, *_, last = islice(frames, 11)
    assert (last.image_bgr == (40 if pixel_format == "Mono8" else scene)).all()
    assert settings == [2000, 3]
    assert first.time_s < last.time_s < time.monotonic()


def test_c4_incomplete_buffers_are_counted_and_handed_back():
    levels = iter(range(10**6))
    camera = small_camera(pixel_format="RGB8")
    with (
        fake_camera(lambda: np.full((96, 128, 3), next(levels) % 256, np.uint8)) as (lose, _),
        closing(camera.frames()) as frames,
    ):
        kept = [next(frames).image_bgr]
        first_level = kept[0].max()
        lose(0.03)
        while camera.incomplete_frames < 3 * BUFFERS:
            kept.append(next(frames).image_bgr)
        lose(0)
        kept += [frame.image_bgr for frame in islice(frames, 2 * BUFFERS)]
    assert all(picture.min() == picture.max() for picture in kept)
    assert kept[0].max() == first_level


def test_c2_frames_that_waited_keep_their_time():
    with fake_camera(lambda: np.zeros((96, 128, 3), np.uint8)), closing(small_camera().frames()) as frames:
        before = list(islice(frames, 20))[-1]
        time.sleep(1)
        assert next(frames).time_s - before.time_s < 0.5


def test_a_camera_that_goes_is_missed():
    with fake_camera(lambda: np.zeros((96, 128, 3), np.uint8)):
        frames = small_camera().frames()
        next(frames)
    with pytest.raises(DeviceError, match="no whole frames"):
        list(frames)


def test_c6_cartons_are_sorted_and_a_crash_is_waited_out(rig):
    camera = {"source": SOURCE, "region_px": [0, 0, 640, 512], "frames_per_s": 20, "pixel_format": "BayerRG8"}
    station = rig(settings={"camera": camera}, cartons=300, belt={"speed_mm_s": 700}, gates={"count": 1})

    def picture():
        with station.server.now() as line:
            if line.plc.is_in_use and not line.injector.has_operator:
                line.start()
            moment = line.moment(time.monotonic() - station.server.start_s)
        return line.camera.draw(moment)

    with fake_camera(picture):
        station.start().sorted_after(3)
        station.process.kill()  # the camera stays the dead process's until its heartbeat runs out
        station.start().sorted_after(2)
        until(lambda: station.logged("fault cleared", fault="no_frames"))
        station.stop()
    assert {carton.moved_by_lane for carton in station.line.cartons if carton.carried_mm} == {1}
    assert sum(carton.carried_mm > 1.8 * carton.reach_mm[0] for carton in station.line.cartons) >= 5


def test_it_is_listed():
    with fake_camera(lambda: None):
        assert SOURCE in sorter("calibrate", "cameras").stdout
