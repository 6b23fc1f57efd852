"""GigE Vision and USB3 Vision cameras, through Aravis."""

import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from sorter.config.devices import CameraConfig
from sorter.devices.clock import CameraClock
from sorter.errors import BadInputError, DeviceError
from sorter.records import Array, Frame

BUFFERS = 8
SOCKET_BUFFER_BYTES = 8 << 20
SILENCE_S = 1.5  # Aravis itself takes over 5 s to miss a camera
# GenICam names a Bayer order by its first row, as do only the four-letter names of OpenCV.
TO_BGR = {
    0x01080001: cv2.COLOR_GRAY2BGR,  # Mono8
    0x01080008: cv2.COLOR_BayerGRBG2BGR,  # BayerGR8
    0x01080009: cv2.COLOR_BayerRGGB2BGR,  # BayerRG8
    0x0108000A: cv2.COLOR_BayerGBRG2BGR,  # BayerGB8
    0x0108000B: cv2.COLOR_BayerBGGR2BGR,  # BayerBG8
    0x02180014: cv2.COLOR_RGB2BGR,  # RGB8
    0x02180015: None,  # BGR8
}


def library() -> tuple[Any, Any]:
    """Aravis, and the class of its errors."""
    try:
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis, GLib
    except (ImportError, ValueError) as error:
        raise BadInputError(
            "An aravis:// camera needs Aravis. Run `apt install gir1.2-aravis-0.8 libgirepository1.0-dev "
            "libcairo2-dev`, and in the checkout `pip install '.[aravis]'`."
        ) from error
    return Aravis, GLib.Error


class AravisCamera:
    def __init__(self, config: CameraConfig) -> None:
        self.incomplete_frames = 0
        self._config, self._name = config, config.source.partition("://")[2]
        self._aravis, self._error = library()
        if not self._name:
            raise BadInputError("camera.source names no camera. Add its address or its id, like aravis://192.168.1.20.")

    def frames(self) -> Generator[Frame]:
        camera = stream = None
        try:
            camera = self._aravis.Camera.new(self._name)
            self._configure(camera)
            stream = camera.create_stream(None, None)
            if camera.is_gv_device():
                stream.set_property("socket-buffer", self._aravis.GvStreamSocketBuffer.FIXED)
                stream.set_property("socket-buffer-size", SOCKET_BUFFER_BYTES)
            for _ in range(BUFFERS):
                stream.push_buffer(self._aravis.Buffer.new_allocate(camera.get_payload()))
            exposure_s = camera.get_exposure_time() / 1e6 if camera.is_exposure_time_available() else 0
            camera.start_acquisition()
            yield from self._read(stream, exposure_s)
        except self._error as error:
            raise DeviceError(f"{self._name}: {error.message}") from None
        finally:
            if camera and stream:
                with suppress(self._error):
                    camera.stop_acquisition()
            camera = stream = None  # a traceback would keep the handle, and with it the control of the camera

    def _configure(self, camera: Any) -> None:
        config, off = self._config, self._aravis.Auto.OFF
        if camera.is_gv_device():  # a packet socket would need a privilege
            camera.gv_set_stream_options(self._aravis.GvStreamOption.PACKET_SOCKET_DISABLED)
        camera.set_acquisition_mode(self._aravis.AcquisitionMode.CONTINUOUS)
        if config.pixel_format:
            camera.set_pixel_format_from_string(config.pixel_format)
        if camera.get_pixel_format() not in TO_BGR:
            raise DeviceError(
                f"It sends {camera.get_pixel_format_as_string()}. Set camera.pixel_format to an 8-bit one."
            )
        if config.region_px:
            camera.set_region(*config.region_px)
        if config.exposure_ms:
            if camera.is_exposure_auto_available():
                camera.set_exposure_time_auto(off)
            camera.set_exposure_time(1000 * config.exposure_ms)
        if config.gain_db is not None:
            if camera.is_gain_auto_available():
                camera.set_gain_auto(off)
            camera.set_gain(config.gain_db)
        if config.frames_per_s:
            camera.set_frame_rate(config.frames_per_s)

    def _read(self, stream: Any, exposure_s: float) -> Generator[Frame]:
        clock, good_s, wall_less_ours_s = CameraClock(tick_s=None), time.monotonic(), time.time() - time.monotonic()
        timeout_s = SILENCE_S + 2 / (self._config.frames_per_s or 10)
        while time.monotonic() - good_s < timeout_s:
            if (buffer := stream.timeout_pop_buffer(100_000)) is None:
                continue
            try:
                if buffer.get_status() != self._aravis.BufferStatus.SUCCESS:
                    self.incomplete_frames += 1
                    continue
                good_s = time.monotonic()
                # Aravis notes the first packet's arrival in its own thread, but on the wall clock, which may be set.
                if abs((offset_s := time.time() - time.monotonic()) - wall_less_ours_s) > 0.05:
                    wall_less_ours_s = offset_s
                    while (waiting := stream.try_pop_buffer()) is not None:
                        stream.push_buffer(waiting)
                    continue
                arrived_s = buffer.get_system_timestamp() / 1e9 - wall_less_ours_s
                if not 0 <= good_s - arrived_s + 0.002 < timeout_s:
                    continue
                time_s, uncertainty_s = clock.stamp(buffer.get_timestamp(), arrived_s)
                image_bgr = _picture(buffer)
            finally:
                stream.push_buffer(buffer)
            yield Frame(image_bgr, time_s - exposure_s / 2, uncertainty_s)
        lost = f" {self.incomplete_frames} were incomplete: see net.core.rmem_max." if self.incomplete_frames else ""
        raise DeviceError(f"{self._name} sends no whole frames.{lost}")


def _picture(buffer: Any) -> Array:
    """A copy, since the buffer goes back to the driver."""
    pixel_format, height, width = buffer.get_image_pixel_format(), buffer.get_image_height(), buffer.get_image_width()
    channels, data = (pixel_format >> 16 & 0xFF) // 8, np.frombuffer(buffer.get_data(), np.uint8)
    if pixel_format not in TO_BGR or data.size < height * width * channels:
        raise DeviceError("The camera's frames are not as it announced. Set camera.pixel_format.")
    pixels, conversion = data[: height * width * channels].reshape(height, width, channels), TO_BGR[pixel_format]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
