"""What the core asks of whatever fires the gates, and what passes between it and the link."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sorter.control.messages import Command, CommandBlock, Result, Status, Stop

# An item's id, and what was done about it. None means that anything may have happened.
Report = tuple[int, Result | None]


class Motion(NamedTuple):
    time_s: float
    encoder: int
    counts_per_s: float


class Pulse(NamedTuple):
    lane: int
    on_s: float
    off_s: float


@dataclass(frozen=True, slots=True)
class Output:
    """A block for a PLC, or pulses for an I/O module. Each replaces the one before."""

    block: CommandBlock | None = None
    pulses: tuple[Pulse, ...] = ()
    is_answer_due: bool = False  # the next reading matters at once; others can wait for the next frame
    unacknowledged: tuple[int, ...] = ()  # the items whose commands the PLC has yet to accept
    rest_until_s: float = 0.0  # on an empty belt: no earlier frame is wanted, and few readings
    stops_belt: bool = False  # by an I/O module's coil

    @property
    def news(self) -> object:
        """What cannot wait for the link's next turn: all but the heartbeat, and when pulses end."""
        block = self.block and self.block._replace(heartbeat=0)
        return block, [pulse[:2] for pulse in self.pulses], bool(self.rest_until_s), self.stops_belt


class Reading(NamedTuple):
    status: Status
    received_s: float  # when the reply began
    round_trip_s: float = 0.0  # less the time that the bytes took on a serial line
    took_s: float = 0.0  # with that time


class Gates(Protocol):
    """The PLC's handshake, or the relay mode's timer. Each command gets exactly one report."""

    is_open: bool

    @property
    def is_idle(self) -> bool: ...

    def send(self, item_id: int, command: Command) -> None: ...

    def cancel(self, item_id: int) -> list[Report]: ...

    def flush(self) -> list[Report]:
        """Drops all commands. A gate that is out finishes with its carton."""

    def stop(self, cause: Stop) -> list[Report]:
        """Drops all commands and brings the gates home at once. A PLC also stops the line."""

    def abandon(self) -> list[Report]:
        """Gives up waiting for answers."""

    def on_status(self, status: Status) -> list[Report]: ...

    def advance(self, now_s: float, motion: Motion | None) -> list[Report]: ...

    def output(self, faults: int) -> Output: ...
