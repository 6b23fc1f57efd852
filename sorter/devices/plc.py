"""The link to a PLC: writes the command block, and reads the status block."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from sorter.belt.limits import LONGEST_GAP_S
from sorter.config.devices import PlcConfig
from sorter.control.gates import Output, Reading
from sorter.devices.modbus import Bus, reply_timeout_s
from sorter.devices.registers import (
    BLOCK_REGISTERS,
    COMMAND_OFFSET,
    RETURN_TIMES_OFFSET,
    STATUS_OFFSET,
    decode_status,
    encode_block,
    has_return_times,
)
from sorter.errors import DeviceError, WrongMapError

HEARTBEAT_S = 0.2  # the PLC misses it after 1 s
# Not multiples of a usual scan, so that some reads fall just after one.
BUSY_POLL_S, IDLE_POLL_S, RESTING_POLL_S = 0.002, 0.019, 0.089
READ_REQUEST_BYTES, READ_REPLY_BYTES = 8, 5  # beside the data
MODICON_FIRST = 40001
RETURN_TIMES_EVERY_S = 1.0


class Link(Protocol):
    def step(self, output: Output) -> Reading | None:
        """Does what is due on the wire."""

    def wait_s(self, output: Output) -> float:
        """Until the next step, unless the output has news before then."""


class PlcLink:
    def __init__(self, bus: Bus, config: PlcConfig, clock: Callable[[], float], lanes: int = 0) -> None:
        """`lanes` is the station's highest lane."""
        self._bus, self._config, self._clock = bus, config, clock
        self._is_sorter_plc = False
        self._written, self._written_s = Output(), -math.inf
        self._lanes, self._has_return_times, self._timed_s = lanes, False, -math.inf
        self._return_times_ms: list[int] = []  # those read so far

    def wait_s(self, output: Output) -> float:
        if output.is_answer_due or self._bus.byte_s:
            return BUSY_POLL_S
        if not output.rest_until_s:
            return IDLE_POLL_S
        # Even with one reply lost, the readings must stay near enough for the belt's position to be kept.
        spare_s = LONGEST_GAP_S - reply_timeout_s(self._config) - IDLE_POLL_S - 0.012
        return max(IDLE_POLL_S, min(RESTING_POLL_S, spare_s)) if self._is_sorter_plc else IDLE_POLL_S

    def step(self, output: Output) -> Reading:
        base, high_word_first = self._config.base_address, self._config.word_order == "high-first"
        # After any failure, look before writing again: another program may be running there now.
        may_write, self._is_sorter_plc = self._is_sorter_plc, False
        return_times_ms: tuple[int, ...] = ()
        try:
            is_due = output.news != self._written.news or self._clock() - self._written_s > HEARTBEAT_S
            if may_write and output.block and is_due:
                self._bus.write_registers(base + COMMAND_OFFSET, encode_block(output.block, high_word_first))
                self._written, self._written_s = output, self._clock()
            elif may_write and self._has_return_times and self._clock() - self._timed_s > RETURN_TIMES_EVERY_S:
                return_times_ms = self._read_return_times()
            asked_s = self._clock()
            registers = self._bus.read_registers(base + STATUS_OFFSET, BLOCK_REGISTERS)
            done_s = self._clock()
            status = decode_status(registers, high_word_first)
        except DeviceError as error:
            if isinstance(error, WrongMapError) and base >= MODICON_FIRST - 1:
                advice = f"For register {base}, set plc.base_address to {max(0, base - MODICON_FIRST)}."
                raise WrongMapError(f"Addresses count from 0, not from 40001. {advice}") from error
            raise
        self._is_sorter_plc, self._has_return_times = True, self._lanes > 0 and has_return_times(registers)
        if return_times_ms:
            status = replace(status, return_times_ms=return_times_ms)
        return Reading(status, *timed_read(asked_s, done_s, 2 * BLOCK_REGISTERS, self._bus.byte_s))

    def _read_return_times(self) -> tuple[int, ...]:
        """Empty until all are read. It takes the place of a write and is no longer, so no command waits longer."""
        times_ms, self._return_times_ms = self._return_times_ms, []
        address = self._config.base_address + RETURN_TIMES_OFFSET + len(times_ms)
        try:
            times_ms += self._bus.read_registers(address, min(self._lanes - len(times_ms), BLOCK_REGISTERS))
        except WrongMapError:  # only the first 40 registers are mapped, and they are enough to sort with
            times_ms = [0] * self._lanes
        if len(times_ms) < self._lanes:
            self._return_times_ms = times_ms
            return ()
        self._timed_s = self._clock()
        return tuple(times_ms)


def timed_read(asked_s: float, done_s: float, data_bytes: int, byte_s: float) -> tuple[float, float, float]:
    """A reading's times. The device made it after the request's last byte, and before the reply's first."""
    earliest_s = min(asked_s + READ_REQUEST_BYTES * byte_s, done_s)
    latest_s = max(done_s - (READ_REPLY_BYTES + data_bytes) * byte_s, earliest_s)
    return latest_s, latest_s - earliest_s, done_s - asked_s
