"""The cameras that OpenCV reads: RTSP streams through FFmpeg, and USB cameras through V4L2."""

import os
import time
from collections.abc import Generator
from pathlib import Path

import cv2

from sorter.config.devices import CameraConfig
from sorter.devices.address import Address
from sorter.devices.clock import CameraClock
from sorter.errors import DeviceError
from sorter.records import Frame

OPEN_TIMEOUT_MS, READ_TIMEOUT_MS = 5000, 2000
MOST_LAG_S, MOST_LAGGING_S = 0.5, 3.0
V4L2_MANUAL_EXPOSURE, V4L2_EXPOSURE_UNIT_MS = 1, 0.1


class RtspCamera:
    def __init__(self, source: str) -> None:
        self._address = Address.parse(source)

    def frames(self) -> Generator[Frame]:
        options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS]
        options += [cv2.CAP_PROP_N_THREADS, 1]  # each further decoding thread holds back a frame
        capture = cv2.VideoCapture(self._address.url_with_login, cv2.CAP_FFMPEG, options)
        try:
            if not capture.isOpened():
                raise DeviceError(f"{self._address} gives no stream. Check the address, path, user and password.")
            clock, fresh_s = CameraClock(tick_s=0.001), time.monotonic()
            while capture.grab():
                arrived_s = time.monotonic()
                time_s, uncertainty_s = clock.stamp(capture.get(cv2.CAP_PROP_POS_MSEC), arrived_s)
                if arrived_s - time_s < MOST_LAG_S and (read := capture.retrieve())[0]:
                    fresh_s = arrived_s
                    yield Frame(read[1], time_s, uncertainty_s)
                elif arrived_s - fresh_s > MOST_LAGGING_S:
                    raise DeviceError(
                        f"{self._address} runs behind, or cannot be decoded. Lower its frame rate or size."
                    )
            raise DeviceError(f"{self._address} has gone silent.")
        finally:
            capture.release()


class V4l2Camera:
    def __init__(self, config: CameraConfig) -> None:
        self._config = config

    def frames(self) -> Generator[Frame]:
        config, device = self._config, Path(self._config.source)
        if not device.exists():
            raise DeviceError(f"There is no {device}. Plug the camera in.")
        capture = cv2.VideoCapture(os.path.realpath(device), cv2.CAP_V4L2)
        try:
            if not capture.isOpened():
                raise DeviceError(f"{device} cannot be opened. Is it in use, and is this user in the group video?")
            for name, (setting, value) in self._settings().items():
                if not capture.set(setting, value):
                    raise DeviceError(f"{device} does not take camera.{name}. Change it, or leave it out.")
            left, top = config.region_px[:2] if config.region_px else (0, 0)
            clock = CameraClock(tick_s=0.001)
            while (read := capture.read())[0]:
                stamp_s, now_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, time.monotonic()
                # Most drivers stamp on the monotonic clock themselves.
                stamp = (stamp_s, 0.0) if 0 <= now_s - stamp_s < 10 else clock.stamp(1000 * stamp_s, now_s)
                yield Frame(read[1][top:, left:], *stamp)
            raise DeviceError(f"{device} has gone silent.")
        finally:
            capture.release()

    def _settings(self) -> dict[str, tuple[int, float]]:
        """V4L2 has picture sizes rather than regions, and a gain in the camera's own steps."""
        config, settings = self._config, {}
        if config.region_px:
            left, top, width, height = config.region_px
            settings["region_px (width)"] = (cv2.CAP_PROP_FRAME_WIDTH, float(left + width))
            settings["region_px (height)"] = (cv2.CAP_PROP_FRAME_HEIGHT, top + height)
        if config.frames_per_s:
            settings["frames_per_s"] = (cv2.CAP_PROP_FPS, config.frames_per_s)
        if config.exposure_ms:
            settings["exposure_ms (by hand)"] = (cv2.CAP_PROP_AUTO_EXPOSURE, V4L2_MANUAL_EXPOSURE)
            settings["exposure_ms"] = (cv2.CAP_PROP_EXPOSURE, round(config.exposure_ms / V4L2_EXPOSURE_UNIT_MS))
        if config.gain_db is not None:
            settings["gain_db"] = (cv2.CAP_PROP_GAIN, config.gain_db)
        return settings
