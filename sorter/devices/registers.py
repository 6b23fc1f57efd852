"""The register map of docs/plc.md: from registers to typed values, and back."""

import binascii
import struct
from collections.abc import Sequence

from sorter.control.messages import CommandBlock, Status
from sorter.errors import WrongMapError

SIGNATURE, MAP_VERSION, WORD_ORDER_PROBE = 0x534F, 1, 0x12345678
STATUS_OFFSET, COMMAND_OFFSET, BLOCK_REGISTERS = 0, 20, 20
RETURN_TIMES_OFFSET = 40


def has_return_times(registers: Sequence[int]) -> bool:
    """Does this status block say that gate times follow the command block? A PLC may have only 40 registers."""
    return bool(registers[12] & 0x80)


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
        sensors=registers[12] >> 2 & 0xF,
        end_eye_blocked=bool(registers[12] & 0x40),
    )


def encode_block(block: CommandBlock, high_word_first: bool) -> list[int]:
    command = block.command
    # Two separate words, so the word order does not apply to them.
    later_faults, first_faults = divmod(block.faults, 2**16)
    words = [block.session, block.heartbeat, block.result_seen, first_faults, block.number, int(command.kind)]
    words += [command.subject, command.stop_count, command.stroke_ms, command.return_ms]
    for count in (command.clear_from, command.lead, command.tail, command.clear_until):
        high, low = count >> 16 & 0xFFFF, count & 0xFFFF
        words += (high, low) if high_word_first else (low, high)
    words.append(later_faults)
    return [*words, binascii.crc_hqx(struct.pack(">19H", *words), 0xFFFF)]
