"""A folder of files with a cap on its size. What an earlier run left there counts too."""

import shutil
from collections import deque
from pathlib import Path

BLOCK_BYTES = 4096
RESERVE_BYTES = 50_000_000  # of the disk, kept free for the records, which matter more than any picture


class CappedDirectory:
    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        found = sorted((path.stat().st_mtime, path) for path in folder.rglob("*") if path.is_file())
        self._files = deque((path, _on_disk(path.stat().st_size)) for _, path in found)
        self._bytes = sum(size for _, size in self._files)
        self._make_room(0)

    def put(self, name: str, content: bytes) -> Path:
        path, scratch, size = self._folder / name, self._folder / f".{name}", _on_disk(len(content))
        self._folder.mkdir(exist_ok=True)
        if size > self._max_bytes:
            raise OSError(f"{name} is larger than its share of journal.max_mb")
        if not self._make_room(size):
            raise OSError(f"The disk of {self._folder} is nearly full")
        try:
            scratch.write_bytes(content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
        self._files.append((path, size))
        self._bytes += size
        return path

    def _make_room(self, size: int) -> bool:
        lacking = RESERVE_BYTES + size - shutil.disk_usage(self._folder.parent).free
        while self._files and (self._bytes + size > self._max_bytes or lacking > 0):
            path, freed = self._files.popleft()
            path.unlink(missing_ok=True)
            self._bytes, lacking = self._bytes - freed, lacking - freed
        return lacking <= 0


def _on_disk(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES
