"""Recordings: reads a video file or a folder of frames, and writes a video."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from sorter.errors import BadInputError
from sorter.files import pictures_in, read_picture, replacing
from sorter.records import Array, Frame

FOLDER_FRAMES_PER_S = 30.0
CODECS = {".mp4": "mp4v", ".avi": "MJPG", ".mkv": "FFV1"}


class Recording:
    """Refuses what cannot be read when it is made. `frames` starts from the beginning each time."""

    def __init__(self, path: Path, folder_frames_per_s: float = FOLDER_FRAMES_PER_S) -> None:
        if not path.exists():
            raise BadInputError(f"There is no video or folder {path}. Check the path.")
        self._path = path
        self._pictures = pictures_in(path) if path.is_dir() else None
        self.frames_per_s = folder_frames_per_s
        first = next(self.frames(), None)
        if first is None:
            raise BadInputError(
                f"{path} holds no frames that can be read. Give a whole video, or a folder of pictures."
            )
        self.first_bgr = first.image_bgr

    def frames(self) -> Generator[Frame]:
        return self._video_frames() if self._pictures is None else self._folder_frames(self._pictures)

    def _folder_frames(self, pictures: list[Path]) -> Generator[Frame]:
        for index, path in enumerate(pictures):
            image_bgr = read_picture(path)
            if index and image_bgr.shape != self.first_bgr.shape:
                raise BadInputError(f"{path} is not the size of the first frame. Take it out of the folder.")
            yield Frame(image_bgr, index / self.frames_per_s)

    def _video_frames(self) -> Generator[Frame]:
        # An absolute path, so that FFmpeg cannot take a name with a colon for a protocol.
        capture = cv2.VideoCapture(str(self._path.absolute()), cv2.CAP_FFMPEG)
        if capture.get(cv2.CAP_PROP_FPS) > 0:
            self.frames_per_s = capture.get(cv2.CAP_PROP_FPS)
        length_s = capture.get(cv2.CAP_PROP_FRAME_COUNT) / self.frames_per_s
        time_s = None
        try:
            while (read := capture.read())[0]:
                stamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                time_s = stamp_s if time_s is None or stamp_s > time_s else time_s + 1 / self.frames_per_s
                yield Frame(read[1], time_s)
        finally:
            capture.release()
        if time_s is not None and time_s + 3 / self.frames_per_s < 0.9 * length_s:
            raise BadInputError(f"{self._path} breaks off after {time_s:.1f} s of {length_s:.1f} s. Copy it again.")


@contextmanager
def video_writer(path: Path, frames_per_s: float, size_px: tuple[int, int]) -> Iterator[Callable[[Array], object]]:
    codec = CODECS.get(path.suffix.lower())
    if codec is None:
        raise BadInputError(f"Cannot write {path}. End the video's name with one of {', '.join(CODECS)}.")
    with replacing(path) as scratch:
        writer = cv2.VideoWriter(
            str(scratch.absolute()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), frames_per_s, size_px
        )
        if not writer.isOpened():
            raise BadInputError(f"OpenCV cannot write {path} as {codec}. Try another of {', '.join(CODECS)}.")
        try:
            yield writer.write
        finally:
            writer.release()
