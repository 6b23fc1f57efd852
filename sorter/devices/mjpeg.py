"""An HTTP MJPEG stream. It is read here rather than by FFmpeg, which would make up its timestamps."""

import re
import time
import urllib.error
import urllib.request
from collections.abc import Generator, Iterator
from http.client import HTTPException, HTTPResponse

import cv2
import numpy as np

from sorter.devices.address import Address
from sorter.devices.clock import CameraClock
from sorter.errors import DeviceError
from sorter.records import Frame

TIMEOUT_S = 2.0
LARGEST_PART_BYTES = 50_000_000
LEAST_WAIT_S = 0.001  # a frame that did not have to be waited for has lain in a buffer, for who knows how long


class MjpegCamera:
    def __init__(self, source: str) -> None:
        self._address = Address.parse(source)

    def frames(self) -> Generator[Frame]:
        clock = CameraClock(tick_s=1)
        try:
            with self._open() as stream:
                asked_s = good_s = time.monotonic()
                for header, jpeg in _parts(stream):
                    arrived_s = time.monotonic()
                    if arrived_s - asked_s > LEAST_WAIT_S + len(jpeg) / 200e6:
                        own = re.search(rb"x-timestamp: *(\d+\.\d+)", header, re.IGNORECASE)
                        stamp = clock.stamp(float(own[1]) if own else 0, arrived_s)
                        if (image_bgr := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is not None:
                            yield Frame(image_bgr, *stamp)
                            good_s = time.monotonic()
                    if arrived_s - good_s > 2 * TIMEOUT_S:
                        raise DeviceError(f"{self._address} sends no pictures that are fresh and whole.")
                    asked_s = time.monotonic()
        except urllib.error.HTTPError as error:
            advice = "Check the user and password." if error.code in (401, 403) else "Check the path."
            raise DeviceError(f"{self._address} answers with status {error.code}. {advice}") from None
        except (OSError, HTTPException, ValueError, cv2.error) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else type(error).__name__
            raise DeviceError(f"{self._address} gives no stream: {cause}.") from None
        raise DeviceError(f"{self._address} has ended its stream.")

    def _open(self) -> HTTPResponse:
        """With no handler for proxies or redirects: the station connects only to what its settings name."""
        address, logins = self._address, urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if address.user:
            logins.add_password(None, str(address), address.user, address.password)
        opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.HTTPSHandler() if address.scheme == "https" else urllib.request.HTTPHandler(),
            urllib.request.HTTPDigestAuthHandler(logins),
            urllib.request.HTTPBasicAuthHandler(logins),
            urllib.request.HTTPErrorProcessor(),
            urllib.request.HTTPDefaultErrorHandler(),
        ):
            opener.add_handler(handler)
        stream: HTTPResponse = opener.open(f"{address}{address.path}", timeout=TIMEOUT_S)
        if stream.headers.get_content_maintype() != "multipart":
            stream.close()
            raise DeviceError(
                f"{address} sends {stream.headers.get_content_type()}. Give the path of its MJPEG stream."
            )
        return stream


def _parts(stream: HTTPResponse) -> Iterator[tuple[bytes, bytes]]:
    """Each picture with the header before it, as soon as its last byte is in."""
    buffer, found_s = bytearray(), time.monotonic()
    while time.monotonic() - found_s < 2 * TIMEOUT_S and len(buffer) < LARGEST_PART_BYTES:
        start, end = buffer.find(b"\xff\xd8"), 0
        if start >= 0:
            length = re.search(rb"content-length: *(\d+)", buffer[:start], re.IGNORECASE)
            # A thumbnail has an end mark too, but no line break or boundary follows that.
            mark = None if length else re.search(rb"\xff\xd9(?=\r\n|--|\Z)", buffer)
            end = start + int(length[1]) if length else mark.end() if mark else 0
        if start < end <= len(buffer) and end:
            yield bytes(buffer[:start]), bytes(buffer[start:end])
            del buffer[:end]
            found_s = time.monotonic()
        elif chunk := stream.read1(1 << 20):
            buffer += chunk
        else:
            return
