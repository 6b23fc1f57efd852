"""Modbus in memory and in virtual time, with the wire's mishaps."""

from collections import deque
from collections.abc import Callable
from functools import partial

from sorter.errors import DeviceError, WrongMapError
from sorter.sim.line import Line

TIMEOUT_S = 0.13  # as on a real TCP link
COMMAND_KIND_AT = 5
FRAME_BYTES = 17  # of a request and its reply, beside the data


class Wire:
    def __init__(self, line: Line) -> None:
        self.now_s = self.free_at_s = 0.0
        self._line, plc = line, line.scenario.plc
        self.byte_s = 0.0  # a reading is made at once; a serial line only keeps the next request waiting
        self._serial_byte_s = 11 / plc.baud if plc.link != "tcp" and plc.kind == "plc" else 0.0
        self._writes: deque[tuple[float, Callable[[], None]]] = deque()

    def advance_to(self, time_s: float) -> None:
        while self._writes and self._writes[0][0] <= time_s:
            arrives_s, write = self._writes.popleft()
            self._line.advance_to(arrives_s)
            write()
        self._line.advance_to(time_s)
        self.now_s = time_s

    def read_registers(self, address: int, count: int) -> list[int]:
        self.free_at_s = max(self.free_at_s, self.now_s) + (FRAME_BYTES + 2 * count) * self._serial_byte_s
        return self._read(self._line.plc.read_registers, address, count)

    def read_coils(self, address: int, count: int) -> list[bool]:
        return self._read(self._line.plc.read_coils, address, count)

    def read_inputs(self, address: int, count: int) -> list[bool]:
        return self._read(self._line.plc.read_inputs, address, count)

    def write_coils(self, address: int, values: list[bool]) -> None:
        self.read_coils(address, len(values))
        self._line.plc.write_coils(address, values)

    def write_registers(self, address: int, values: list[int]) -> None:
        self.read_registers(address, len(values))
        plc, write = self._line.scenario.plc, self._line.plc.write_registers
        if plc.kind != "plc":
            write(address, values)
            return
        arrives_s = self.free_at_s + plc.write_delay_ms / 1000
        mishap = self._line.injector.wire_mishap(is_command=values[COMMAND_KIND_AT] != 0)
        if mishap and mishap.kind == "half_write":
            self._writes.append((arrives_s, partial(write, address, values[: len(values) // 2])))
            arrives_s += 3 * plc.scan_ms / 1000
        self._writes.append((arrives_s, partial(write, address, values)))
        if mishap and mishap.kind != "half_write":
            self._time_out()

    def _read[T](self, read: Callable[[int, int], T], address: int, count: int) -> T:
        if self._line.injector.lasts("link_down"):
            self._time_out()
        try:
            return read(address, count)
        except IndexError as error:
            raise WrongMapError(f"The device has no such range at address {address}.") from error

    def _time_out(self) -> None:
        self.free_at_s = self.now_s + TIMEOUT_S
        raise DeviceError("No reply.")
