"""The register map of docs/plc.md, as typed values."""

import binascii
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

SIGNATURE, MAP_VERSION, WORD_ORDER_PROBE = 0x534F, 1, 0x12345678
STATUS_OFFSET, COMMAND_OFFSET, BLOCK_REGISTERS = 0, 20, 20


class Kind(IntEnum):
    NONE = 0
    DIVERT = 1
    CANCEL = 2
    FLUSH = 3
    TEST_FIRE = 4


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


class WrongMapError(Exception):
    """The registers are not the sorter's status block. Nothing may be written to such a PLC."""


@dataclass(frozen=True, slots=True)
class Status:
    session: int
    clock_ms: int
    encoder: int
    accepted: int
    queue_room: int
    stop_bits: int
    stop_count: int
    result_of: int  # a command's number, or 0
    result: int


@dataclass(frozen=True, slots=True)
class Command:
    """The four positions are encoder counts."""

    kind: Kind
    subject: int = 0  # the lane, or the number of the command to cancel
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
        raise WrongMapError("The sorter's signature is not at plc.base_address. Addresses count from 0, not 40001.")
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
        result_of=registers[15],
        result=registers[16],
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
        words += divmod(count % 2**32, 2**16)[:: 1 if high_word_first else -1]
    words.append(0)
    return [*words, binascii.crc_hqx(struct.pack(f">{len(words)}H", *words), 0xFFFF)]
