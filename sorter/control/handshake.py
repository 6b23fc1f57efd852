"""The PC's side of the handshake, with no I/O: status blocks go in, and the block to write comes out.

One command is on offer at a time, until the PLC shows its number. Writing the block again is harmless.
"""

from collections import deque
from collections.abc import Callable

from sorter.control.gates import Motion, Output, Report
from sorter.control.messages import Command, CommandBlock, Kind, Result, Status, Stop

NO_COMMAND = Command(Kind.NONE)


class Handshake:
    def __init__(self, new_session: Callable[[], int]) -> None:
        self.is_open = False
        self._new_session = new_session
        self._session = self._heartbeat = self._number = self._result_seen = self._queue_room = 0
        self._own_sessions: deque[int] = deque(maxlen=4)
        self._waiting: deque[tuple[int | None, Command]] = deque()
        self._offered: Command | None = None
        self._item_by_number: dict[int, int] = {}

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._offered or self._item_by_number)

    def send(self, item_id: int, command: Command) -> None:
        self._waiting.append((item_id, command))

    def cancel(self, item_id: int) -> list[Report]:
        for entry in self._waiting:
            if entry[0] == item_id:
                self._waiting.remove(entry)
                return [(item_id, Result.CANCELLED)]
        for number in [number for number, item in self._item_by_number.items() if item == item_id]:
            self._waiting.appendleft((None, Command(Kind.CANCEL, number)))
        return []

    def flush(self) -> list[Report]:
        stops = [entry for entry in self._waiting if entry[1].kind is Kind.STOP]
        reports = self._drop_waiting()
        self._waiting.extend([*stops, (None, Command(Kind.FLUSH))])
        return reports

    def stop(self, cause: Stop) -> list[Report]:
        reports = self._drop_waiting()
        self._waiting.append((None, Command(Kind.STOP, int(cause))))
        return reports

    def abandon(self) -> list[Report]:
        """Gives the session up. The next status starts a new one, which empties the PLC's queue."""
        reports = self._drop_waiting() + [(item_id, None) for item_id in self._item_by_number.values()]
        self._item_by_number.clear()
        self.is_open, self._offered = False, None
        self._session = self._number = self._result_seen = 0
        return reports

    def on_status(self, status: Status) -> list[Report]:
        reports = self.abandon() if self.is_open and status.session != self._session else []
        if status.has_live_session and status.session not in self._own_sessions:
            self._session = 0  # another station's, or that of our last run for a second: write nothing
            return reports
        if self._session == 0:
            while self._session in (0, status.session):
                self._session = self._new_session() % 2**16
            self._own_sessions.append(self._session)
        if status.session != self._session:
            return reports
        self.is_open = True
        if status.accepted == self._number:
            self._offered = None
        self._result_seen = status.result_of
        if (item_id := self._item_by_number.pop(status.result_of, None)) is not None:
            reports.append((item_id, next((result for result in Result if result == status.result), None)))
        self._queue_room = status.queue_room
        return reports

    def advance(self, now_s: float, motion: Motion | None) -> list[Report]:
        return []  # the PLC times the gates

    def output(self, faults: int) -> Output:
        block = self.block(faults)
        items = [item_id for item_id, _ in self._waiting]
        items += [self._item_by_number.get(self._number)] if self._offered else []
        is_answer_due = self._offered is not None or self._result_seen != 0
        return Output(block, (), is_answer_due, tuple(item_id for item_id in items if item_id is not None))

    def block(self, faults: int) -> CommandBlock | None:
        """Each call is a heartbeat. None until a status block has shown that this is the right PLC, and free."""
        if self._session == 0:
            return None
        can_offer = self.is_open and self._offered is None and self._waiting
        if can_offer and (self._queue_room or self._waiting[0][0] is None):
            item_id, self._offered = self._waiting.popleft()
            self._number = self._number % 65535 + 1  # 0 is for opening a session
            if item_id is not None:
                self._item_by_number[self._number] = item_id
        self._heartbeat = (self._heartbeat + 1) % 2**16
        command = self._offered or NO_COMMAND
        return CommandBlock(self._session, self._heartbeat, self._result_seen, faults, self._number, command)

    def _drop_waiting(self) -> list[Report]:
        reports: list[Report] = [(item_id, Result.FLUSHED) for item_id, _ in self._waiting if item_id is not None]
        self._waiting.clear()
        return reports
