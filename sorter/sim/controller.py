"""What a simulated PLC and a simulated I/O module have in common: their wiring, and Modbus tables."""

from abc import ABC, abstractmethod


class Controller(ABC):
    """An address that it does not have raises IndexError."""

    def __init__(self) -> None:
        self.registers: list[int] = []
        self.outputs: set[int] = set()  # the lanes whose gates are driven
        self.stop_bits = 0  # the belt runs only without any
        self.emergency_stop = self.guard_open = self.maintenance_key = False
        self.lanes_full: set[int] = set()
        self.eyes_blocked: set[int] = set()
        self.lane_eyes_blocked: set[int] = set()
        self.end_eye_blocked = False
        self.gates_out: set[int] = set()  # off their home switches

    @property
    @abstractmethod
    def is_in_use(self) -> bool:
        """Has a station made itself known?"""

    @abstractmethod
    def power_up(self) -> None: ...

    @abstractmethod
    def press_reset(self) -> None: ...

    @abstractmethod
    def scan(self, encoder: int, elapsed_ms: int | None = None) -> None:
        """`elapsed_ms` is how far its clock has moved since the last scan, if that is not the scan time."""

    def read_registers(self, address: int, count: int) -> list[int]:
        return [self.registers[index] for index in range(address, address + count)]

    def write_registers(self, address: int, values: list[int]) -> None:
        self.read_registers(address, len(values))
        self.registers[address : address + len(values)] = values

    def read_coils(self, address: int, count: int) -> list[bool]:
        raise IndexError(address)

    def read_inputs(self, address: int, count: int) -> list[bool]:
        raise IndexError(address)

    def write_coils(self, address: int, values: list[bool]) -> None:
        raise IndexError(address)
