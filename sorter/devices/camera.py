"""Cameras, behind one interface. Frames are stamped on the monotonic clock."""

import socket
import struct
import time
from collections.abc import Generator
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np

from sorter.config.devices import CameraConfig
from sorter.devices.video import FOLDER_FRAMES_PER_S, Recording
from sorter.errors import BadInputError, DeviceError
from sorter.records import Frame

TIMEOUT_S = 2.0
LARGEST_SIDE_PX = 10_000
SOURCES = "aravis://NAME, /dev/videoN, rtsp://..., http://..., sim://HOST:PORT, a video file or a folder of frames"


class Camera(Protocol):
    def frames(self) -> Generator[Frame]:
        """Connects afresh, and yields frames until there are no more. No wait is longer than a few seconds.

        After a DeviceError it may be called again. A frame's pixels are never changed afterwards.
        """


def open_camera(config: CameraConfig) -> Camera:
    """Refuses a bad source, and connects to nothing yet."""
    source = config.source
    scheme = source.partition("://")[0].lower() if "://" in source else None
    if scheme == "sim":
        return SimulatedCamera(source)
    if scheme == "aravis":
        from sorter.devices.aravis import AravisCamera

        return AravisCamera(config)
    if scheme in ("http", "https"):
        from sorter.devices.mjpeg import MjpegCamera

        return MjpegCamera(source)
    if scheme in ("rtsp", "rtsps") or source.startswith(("/dev/video", "/dev/v4l/")):
        from sorter.devices.capture import RtspCamera, V4l2Camera

        return RtspCamera(source) if scheme else V4l2Camera(config)
    if scheme is not None or (set("@?") & set(source) and not Path(source).exists()):  # it may hold a password
        raise BadInputError(f"camera.source must be {SOURCES}.")
    return RecordedCamera(Recording(Path(source), config.frames_per_s or FOLDER_FRAMES_PER_S))


class RecordedCamera:
    """Plays a recording once, at its own pace."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def frames(self) -> Generator[Frame]:
        start_s = time.monotonic()
        for frame in self._recording.frames():
            time.sleep(max(0, start_s + frame.time_s - time.monotonic()))
            yield Frame(frame.image_bgr, start_s + frame.time_s)


class SimulatedCamera:
    """The camera of a simulator on this machine. It answers each byte with a header and a frame's pixels."""

    HEADER = struct.Struct("<dII")  # exposure time, height, width

    def __init__(self, source: str) -> None:
        try:
            url = urlsplit(source)
            self._address = (url.hostname or "", url.port or 0)
        except ValueError:
            self._address = ("", 0)
        if not all(self._address):
            raise BadInputError("camera.source is not a simulator's address. Write it like sim://127.0.0.1:5021.")

    def frames(self) -> Generator[Frame]:
        try:
            with socket.create_connection(self._address, TIMEOUT_S) as link, link.makefile("rb") as stream:
                while True:
                    link.sendall(b"?")
                    time_s, height, width = self.HEADER.unpack(stream.read(self.HEADER.size))
                    if max(height, width) > LARGEST_SIDE_PX:
                        raise DeviceError("What answers there is not the simulator's camera.")
                    image_bgr = np.empty((height, width, 3), np.uint8)
                    if stream.readinto(image_bgr.data) != image_bgr.size:
                        raise DeviceError("The connection broke off.")
                    yield Frame(image_bgr, time_s)
        except struct.error as error:
            raise DeviceError("The connection was closed.") from error
        except OSError as error:
            raise DeviceError(str(error)) from error
