"""What the station and the PLC tell each other, as typed values. See docs/plc.md."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Annotated, NamedTuple

from pydantic import Field


class Kind(IntEnum):
    NONE = 0
    DIVERT = 1
    CANCEL = 2
    FLUSH = 3
    TEST_FIRE = 4
    STOP = 5


class Result(IntEnum):
    FIRED = 1
    ARRIVED = 2
    LATE = 3
    TOO_CLOSE = 4
    LANE_FULL = 5
    CANCELLED = 6
    FLUSHED = 7
    STOPPED = 8
    REFUSED = 9
    NOT_AT_EYE = 10
    NOT_ARRIVED = 11
    CUT_SHORT = 12


class Stop(IntFlag):
    POWER_UP = 1 << 0
    EMERGENCY_STOP = 1 << 1
    GUARD_OPEN = 1 << 2
    JAM = 1 << 3
    BELT_RAN_BACK = 1 << 4
    GATE_STUCK = 1 << 5
    ENCODER = 1 << 6


class Sensors(IntFlag):
    """What is wired. A PLC with the program of release 0.1.0 does not say."""

    STATED = 1 << 0
    END_EYE = 1 << 1
    GATE_SENSORS = 1 << 2  # every gate has a photo-eye and a home switch
    LANE_EYES = 1 << 3  # every lane has one


@dataclass(frozen=True, slots=True)
class Status:
    """An I/O module's inputs are given in this form too. Sets of lanes have lane 1 in bit 0."""

    clock_ms: int
    encoder: int | None
    session: int = 0
    accepted: int = 0
    queue_room: int = 0
    stop_bits: int = 0
    stop_count: int = 0
    has_key: bool = False
    heartbeat_lost: Annotated[bool, Field(alias="is_deaf")] = False  # ours; the alias is its key in a black box
    lanes_full: int = 0
    result_of: int = 0  # a command's number, or 0
    result: int = 0
    stop_lane: int = 0
    eye_lane: int = 0
    eye_count: int = 0
    lanes_driven: int = 0  # of an I/O module: the coils that it has acknowledged
    sensors: int = 0
    end_eye_blocked: bool = False
    return_times_ms: tuple[int, ...] = ()  # now and then: each gate's last, from lane 1; 0 if it was never timed

    @property
    def has_live_session(self) -> bool:
        """Is some station in control of it?"""
        return self.session != 0 and not self.heartbeat_lost


@dataclass(frozen=True, slots=True)
class Command:
    """The four positions are encoder counts."""

    kind: Kind
    subject: int = 0  # the lane, the number of the command to cancel, or the cause of a stop
    stop_count: int = 0
    stroke_ms: int = 0
    return_ms: int = 0
    clear_from: int = 0
    lead: int = 0
    tail: int = 0
    clear_until: int = 0


class CommandBlock(NamedTuple):
    """All that the station writes to a PLC at once."""

    session: int
    heartbeat: int
    result_seen: int
    faults: int  # one bit for each
    number: int
    command: Command
