"""A simulated Modbus I/O module, for the relay mode.

Coils 0 to 31 drive the gates, coil 32 is spare, and coil 33 stops the belt until it is reset. Input 0 is on while the
line may run, inputs 1 to 32 while a lane is full, and input 33 while the end eye is blocked. Registers 0 and 1 count
the encoder. From register 8, each coil has the length of its next pulse in ms.
"""

from sorter.sim.controller import Controller

COILS, SPARE_COIL, STOP_COIL = 34, 32, 33
COUNTER_AT, PULSES_AT = 0, 8
RUNNING_INPUT, LANE_FULL_INPUT, END_EYE_INPUT = 0, 1, 33
WATCHDOG_MS = 150


class IoModule(Controller):
    def __init__(self, scan_ms: int, has_pulses: bool, has_watchdog: bool) -> None:
        super().__init__()
        self._scan_ms, self._has_pulses, self._has_watchdog = scan_ms, has_pulses, has_watchdog
        self.power_up()

    def power_up(self) -> None:
        self.registers, self.outputs, self.stop_bits = [0] * (PULSES_AT + COILS), set(), 1
        self._clock_ms = self._heard_at_ms = 0
        self._on_until_ms: dict[int, float] = {}  # by coil
        self._is_polled = False

    @property
    def is_in_use(self) -> bool:
        return self._is_polled

    def press_reset(self) -> None:
        self.stop_bits = int(self.emergency_stop or self.guard_open)

    def scan(self, encoder: int, elapsed_ms: int | None = None) -> None:
        self._clock_ms += self._scan_ms if elapsed_ms is None else elapsed_ms
        self.stop_bits |= self.emergency_stop or self.guard_open or STOP_COIL in self._on_until_ms
        self.registers[COUNTER_AT : COUNTER_AT + 2] = divmod(encoder % 2**32, 2**16)
        is_deaf = self._has_watchdog and self._clock_ms - self._heard_at_ms > WATCHDOG_MS
        self._on_until_ms = {coil: ms for coil, ms in self._on_until_ms.items() if ms > self._clock_ms and not is_deaf}
        # The safety circuit cuts the gates' power.
        self.outputs = set() if self.stop_bits else {coil + 1 for coil in self._on_until_ms if coil != SPARE_COIL}

    def read_registers(self, address: int, count: int) -> list[int]:
        self._heard_at_ms = self._clock_ms
        return super().read_registers(address, count)

    def read_coils(self, address: int, count: int) -> list[bool]:
        self._heard_at_ms = self._clock_ms
        return [range(COILS)[coil] in self._on_until_ms for coil in range(address, address + count)]

    def read_inputs(self, address: int, count: int) -> list[bool]:
        self._heard_at_ms, self._is_polled = self._clock_ms, True
        inputs = [
            not self.stop_bits,
            *(lane in self.lanes_full for lane in range(1, END_EYE_INPUT)),
            self.end_eye_blocked,
        ]
        return [inputs[index] for index in range(address, address + count)]

    def write_coils(self, address: int, values: list[bool]) -> None:
        self.read_coils(address, len(values))
        for coil, is_on in enumerate(values, address):
            self._on_until_ms.pop(coil, None)
            if is_on:
                pulse_ms = self._has_pulses and self.registers[PULSES_AT + coil]
                self._on_until_ms[coil] = self._clock_ms + pulse_ms if pulse_ms else float("inf")
