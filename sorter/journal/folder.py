"""A station's folder itself, whatever its path: a copy is another folder, and a folder that is moved is the same."""

import fcntl
import json
import os
from pathlib import Path

from sorter.errors import BadInputError, SorterError

FOLDER_HEADER = "Sorter-Folder"  # in which a command says whose station it means


class MovedFolderError(SorterError):
    pass


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY)
        self.id = _id(os.fstat(self._descriptor))

    def close(self) -> None:
        os.close(self._descriptor)

    def is_locked(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return False

    def check_in_place(self) -> None:
        """Call it before a file is used by its path, which may now be another station's."""
        try:
            is_in_place = _id(self.path.stat()) == self.id
        except OSError:
            is_in_place = False
        if not is_in_place:
            raise MovedFolderError(f"{self.path} was moved or deleted. Put it back, or start the station again.")

    def file_id(self, name: str) -> str | None:
        """None if there is no such file."""
        try:
            return _id(os.stat(name, dir_fd=self._descriptor))
        except FileNotFoundError:
            return None

    def is_empty(self, name: str) -> bool:
        """Is it a file of 0 bytes?"""
        return self.file_id(name) is not None and not os.stat(name, dir_fd=self._descriptor).st_size


def read_line(path: Path) -> str:
    """A file of one line, as any editor saves it: in UTF-8 or UTF-16, with or without a byte order mark."""
    content = path.read_bytes()
    try:
        if (line := content.decode(json.detect_encoding(content)).strip()).isprintable():
            return line
    except UnicodeError:
        pass
    raise BadInputError(f"{path} is not one line of text. Delete it, and start the station again.")


def _id(status: os.stat_result) -> str:
    return f"{status.st_dev}:{status.st_ino}"
