"""The one rule for when the core cycles and which frames it wants, in real time and in virtual time."""

from sorter.control.gates import Output
from sorter.records import Frame

CYCLE_S = 0.04  # the longest from one cycle to the next, when no frame or answer calls for one
MOST_WAITING_FRAMES = 4  # with more, the oldest is dropped


class CycleSchedule:
    """Each cycle takes one waiting frame. Only the core's thread calls `note_cycle`; any thread may ask."""

    def __init__(self, now_s: float) -> None:
        self.output = Output()  # of the last cycle
        self.due_s = now_s  # the next cycle, unless a frame or a reading calls for one sooner

    def wants(self, frame: Frame) -> bool:
        return frame.time_s >= self.output.rest_until_s

    def is_due(self, now_s: float, *, has_frame: bool, has_reading: bool) -> bool:
        return has_frame or (has_reading and self.output.is_answer_due) or now_s >= self.due_s

    def note_cycle(self, output: Output, now_s: float) -> bool:
        """Returns whether the link must take its turn at once."""
        before, self.output = self.output, output
        self.due_s = max(now_s, output.rest_until_s) + CYCLE_S
        return output.news != before.news
