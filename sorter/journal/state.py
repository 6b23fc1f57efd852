"""The state directory: the station file's folder, with all that the station changes."""

import fcntl
import hashlib
import io
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sorter.config.station import StationConfig
from sorter.errors import BadInputError, SorterError
from sorter.files import replacing
from sorter.journal.folder import read_line
from sorter.vision.camera_shift import Landmarks


class State:
    def __init__(self, station_file: Path) -> None:
        self.station_file, self.folder = station_file, station_file.parent.absolute()
        self.rejects, self.black_boxes = self.folder / "rejects", self.folder / "blackbox"
        self.photos, self.models = self.folder / "photos", self.folder / "models"
        self.address_file = self.folder / "page-address"
        self._token_file, self._landmarks_file = self.folder / "token", self.folder / "landmarks.npz"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock dies with its process, so a crash leaves nothing to clean up."""
        if not os.access(self.folder, os.W_OK):
            raise BadInputError(f"This user cannot write in {self.folder}. Run as its owner, such as `sudo -u sorter`.")
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SorterError(
                    f"A station is already running in {self.folder}. Stop it first, or use another folder."
                ) from None
            yield
        finally:
            os.close(descriptor)

    def token(self) -> str:
        """Made on first use, for its owner's eyes only."""
        if not self._token_file.exists() or not read_line(self._token_file):
            with replacing(self._token_file) as scratch:
                scratch.touch(0o600)
                scratch.write_text(secrets.token_urlsafe(18) + "\n")
        return read_line(self._token_file)

    def landmarks(self, config: StationConfig) -> Landmarks | None:
        """Those of this calibration. They are kept so that a restart cannot take a knocked camera for a true one."""
        try:
            with np.load(self._landmarks_file) as stored:
                if stored["calibration"] == _calibration(config):
                    return Landmarks(stored["places_px"], stored["patches"], int(stored["slack_px"]))
        except OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile:
            pass  # they will be learned again
        return None

    def keep_landmarks(self, config: StationConfig, landmarks: Landmarks) -> None:
        packed = io.BytesIO()
        np.savez(packed, calibration=_calibration(config), **vars(landmarks))
        with replacing(self._landmarks_file) as scratch:
            scratch.write_bytes(packed.getvalue())


def _calibration(config: StationConfig) -> str:
    """Format version 1, and the settings that say where the belt is in the picture."""
    belt = config.belt
    return "1 " + hashlib.sha256(repr((belt.corners_px, belt.length_mm, config.camera.region_px)).encode()).hexdigest()
