"""How well the running station keeps up."""

from collections import deque
from collections.abc import Sequence

KEPT_FRAMES, KEPT_COMMANDS = 4096, 10_000


class Timings:
    def __init__(self) -> None:
        self.frames = self.dropped = 0
        self.frames_s: deque[float] = deque(maxlen=KEPT_FRAMES)
        self.commands_s: deque[float] = deque(maxlen=KEPT_COMMANDS)
        self._decided_s: dict[int, float] = {}  # by item

    def note_commands(self, unacknowledged: Sequence[int], arrived_s: float, status_at_s: float) -> None:
        """A command's time runs from the arrival of the last frame looked at, to the status that shows it accepted."""
        for item_id in self._decided_s.keys() - unacknowledged:
            if (took_s := status_at_s - self._decided_s.pop(item_id)) > 0:  # or it was withdrawn before any answer
                self.commands_s.append(took_s)
        for item_id in unacknowledged:
            self._decided_s.setdefault(item_id, arrived_s)
