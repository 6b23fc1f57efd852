"""What a cheap camera does to a frame after the exposure: colour noise, temporal denoising and JPEG."""

import cv2
import numpy as np
from numpy.random import Generator

from sorter.records import Array
from sorter.sim.scenario import Camera

SLACK_PX = 256  # each frame takes its blotches from another place in a larger store
CHROMA_TO_BGR = np.array([[1.772, -0.344, 0], [0, -0.714, 1.402]], np.float32)  # leaves the brightness alone


class VideoProcessing:
    def __init__(self, camera: Camera, rng: Generator) -> None:
        self._camera, self._rng = camera, rng
        self._blotches = _blotches(camera, rng) if camera.colour_noise else None
        self._last_bgr: Array | None = None

    def processed(self, frame: Array) -> Array:
        camera = self._camera
        if self._blotches:
            left, top = self._rng.integers(SLACK_PX, size=2)
            more, less = (store[top : top + frame.shape[0], left : left + frame.shape[1]] for store in self._blotches)
            cv2.subtract(cv2.add(frame, more, frame), less, frame)
        if camera.trail:
            if self._last_bgr is not None:
                cv2.addWeighted(frame, 1 - camera.trail, self._last_bgr, camera.trail, 0, frame)
            self._last_bgr = frame.copy()
        if camera.jpeg_quality:
            jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, camera.jpeg_quality])[1]
            frame = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
        return frame


def _blotches(camera: Camera, rng: Generator) -> tuple[Array, Array]:
    """What to add and what to take away, which keeps the arithmetic in bytes."""
    size_px = [side + SLACK_PX for side in camera.size_px]
    columns, rows = (round(side / camera.colour_noise_px) for side in size_px)
    cells = rng.standard_normal((rows, columns, 2), np.float32) @ CHROMA_TO_BGR
    noise = cv2.resize(cells, size_px, interpolation=cv2.INTER_CUBIC)
    noise = np.rint(noise * camera.colour_noise / noise.std())
    return noise.clip(0, 255).astype(np.uint8), (-noise).clip(0, 255).astype(np.uint8)
