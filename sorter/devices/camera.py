"""Cameras, behind one interface. Frames are stamped on the monotonic clock."""

import socket
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np

from sorter.devices.video import Recording
from sorter.errors import BadInputError, DeviceError
from sorter.records import Frame

TIMEOUT_S = 2.0
LARGEST_SIDE_PX = 10_000


class Camera(Protocol):
    def frames(self) -> Iterator[Frame]:
        """Connects, and yields frames until there are no more. After a DeviceError it may be called again."""


def open_camera(source: str) -> Camera:
    if source.startswith("sim://"):
        return SimulatedCamera(source)
    if "://" in source:
        raise BadInputError("camera.source must be a video file, a folder of frames, or sim://HOST:PORT.")
    return RecordedCamera(Recording(Path(source)))


class RecordedCamera:
    """Plays a recording once, at its own pace."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def frames(self) -> Iterator[Frame]:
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
            raise BadInputError(f"camera.source is {source}. Write it like sim://127.0.0.1:5021.")

    def frames(self) -> Iterator[Frame]:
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
