"""The register map of docs/plc.md, as typed values."""

import binascii
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Annotated

from pydantic import Field

from sorter.errors import WrongMapError

SIGNATURE, MAP_VERSION, WORD_ORDER_PROBE = 0x534F, 1, 0x12345678
STATUS_OFFSET, COMMAND_OFFSET, BLOCK_REGISTERS = 0, 20, 20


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


def decode_status(registers: Sequence[int], high_word_first: bool) -> Status:
    def double(offset: int) -> int:
        first, second = registers[offset : offset + 2]
        return first << 16 | second if high_word_first else second << 16 | first

    if registers[0] != SIGNATURE:
        if SIGNATURE in registers:
            raise WrongMapError(f"Add {registers.index(SIGNATURE)} to plc.base_address.")
        for early in (1, 2):
            if sorted(registers[2 - early : 4 - early]) == sorted(divmod(WORD_ORDER_PROBE, 2**16)):
                raise WrongMapError(f"Take {early} from plc.base_address, which counts from 0.")
        raise WrongMapError("The sorter's signature is not at plc.base_address.")
    if registers[1] != MAP_VERSION:
        raise WrongMapError(f"The PLC has map version {registers[1]}. Load the program for version {MAP_VERSION}.")
    if double(2) != WORD_ORDER_PROBE:
        raise WrongMapError("The words of 32-bit values are the other way round. Change plc.word_order.")
    return Status(
        session=registers[4],
        clock_ms=registers[5],
        encoder=double(6),
        accepted=registers[8],
        queue_room=registers[9],
        stop_bits=registers[10],
        stop_count=registers[11],
        has_key=bool(registers[12] & 1),
        heartbeat_lost=bool(registers[12] & 2),
        lanes_full=double(13),
        result_of=registers[15],
        result=registers[16],
        stop_lane=registers[17],
        eye_lane=registers[18],
        eye_count=registers[19],
    )


def encode_block(
    *,
    session: int,
    heartbeat: int,
    result_seen: int,
    faults: int,
    number: int,
    command: Command,
    high_word_first: bool,
) -> list[int]:
    words = [session, heartbeat, result_seen, faults, number, int(command.kind), command.subject]
    words += [command.stop_count, command.stroke_ms, command.return_ms]
    for count in (command.clear_from, command.lead, command.tail, command.clear_until):
        high, low = count >> 16 & 0xFFFF, count & 0xFFFF
        words += (high, low) if high_word_first else (low, high)
    words.append(0)
    return [*words, binascii.crc_hqx(struct.pack(">19H", *words), 0xFFFF)]
