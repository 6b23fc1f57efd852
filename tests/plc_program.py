"""plc/SorterLink.st as a simulated line's PLC: compiled by matiec, or interpreted."""

import ctypes
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from structured_text import DECLARATION

from sorter.sim.controller import Controller
from sorter.sim.plc import NO_SENSORS, VirtualPlc

PROGRAM = Path(__file__).parent.parent / "plc" / "SorterLink.st"
EXAMPLE = PROGRAM.with_name("example.st")
LANES = range(1, 33)
FIRST_CLOCK_MS = 2**32 - 2000  # so that it wraps in every run
C_TYPES = {"BOOL": ctypes.c_bool, "WORD": ctypes.c_uint16, "DINT": ctypes.c_int32, "UDINT": ctypes.c_uint32}
SIGNALS = DECLARATION.findall(PROGRAM.read_text().partition("FUNCTION_BLOCK")[2].partition("VAR CONSTANT")[0])
GLUE = """
#include <stddef.h>
#include "Res0.c"
#include "Config0.c"
TIME __CURRENT_TIME;
BOOL __DEBUG;
#define __LOCATED_VAR(type, name, ...) type at##name; type *name = &at##name;
#include "LOCATED_VARIABLES.h"
int block_size = sizeof(SORTERLINK);
#ifdef __cplusplus
#define PUBLIC extern "C"
#else
#define PUBLIC
#endif
PUBLIC void start_block(SORTERLINK *block) { SORTERLINK_init__(block, 0); }
PUBLIC void scan_block(SORTERLINK *block) { SORTERLINK_body__(block); }
PUBLIC void start_example(void) { config_init__(); }
PUBLIC void scan_example(void) { config_run__(0); }
"""


@cache
def compiled():
    """The block and the example as a library. matiec's `lib` lies beside the real `iec2c`, or at MATIEC_LIB."""
    lib = Path(os.environ.get("MATIEC_LIB") or Path(shutil.which("iec2c")).resolve().with_name("lib"))
    # matiec has headers for C. OpenPLC's runtime has its own, for C++.
    compiler, headers = ("cc", lib / "C") if (lib / "C").is_dir() else ("c++", lib.parent / "core" / "lib")
    offsets = [f"int offset_{name} = offsetof(SORTERLINK, {name.upper()}.value);\n" for name, *_ in SIGNALS]
    with TemporaryDirectory() as folder:
        Path(folder, "all.st").write_text(PROGRAM.read_text() + EXAMPLE.read_text())
        Path(folder, "glue.c").write_text(GLUE + "".join(offsets))
        Path(folder, "lib").mkdir()
        Path(folder, "c_blocks.h").touch()  # OpenPLC writes it for each program, and includes it from its `lib`
        for command in (
            ["iec2c", "-f", "-l", "-p", "-r", "-R", "-a", "-I", lib, "-T", ".", "all.st"],
            [
                compiler,
                "-w",
                "-shared",
                "-fPIC",
                "-ffp-contract=off",
                "-O1",
                "-I",
                headers,
                "-Ilib",
                "glue.c",
                "-o",
                "all.so",
            ],
        ):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
        return ctypes.CDLL(str(Path(folder, "all.so")), os.RTLD_LAZY)  # OpenPLC's headers name its network calls


class CompiledBlock:
    """Like `InterpretedBlock`, it has the inputs and outputs by name. An array is a list."""

    def __init__(self, _path):
        self._library, self._signals = compiled(), {}
        self._memory = ctypes.create_string_buffer(ctypes.c_int.in_dll(self._library, "block_size").value)
        self._library.start_block(self._memory)
        for name, low, high, kind, _ in SIGNALS:
            array = C_TYPES[kind] * (int(high or 0) - int(low or 0) + 1)
            offset = ctypes.c_int.in_dll(self._library, f"offset_{name}").value
            self._signals[name] = array.from_buffer(self._memory, offset)

    def __getitem__(self, name):
        values = self._signals[name][:]
        return values if len(values) > 1 else values[0]

    def __setitem__(self, name, value):
        self._signals[name][:] = value if isinstance(value, list) else [value]

    def scan(self):
        self._library.scan_block(self._memory)


class BlockPlc(Controller):
    """After the kind of block, it takes the virtual PLC's settings."""

    def __init__(self, make_block, lanes, scan_ms, run_back_counts, jump_counts, sensors=None, has_end_eye=False):
        super().__init__()
        sensors = sensors or NO_SENSORS
        self._make_block = make_block
        self._settings = {
            "Lanes": lanes,
            "ScanMs": scan_ms,
            "RunBackCounts": run_back_counts,
            "JumpCounts": jump_counts,
            "SlipCounts": sensors.most_slip,
            "JamCounts": sensors.jam,
            "EyeCounts": [sensors.eye_to_gate] * 32,
            "GateCounts": [sensors.gate_length] * 32,
            "HasHomeSwitch": [sensors.has_home_switch] * 32,
            "HasLaneEye": [sensors.has_lane_eye] * 32,
            "HasEndEye": has_end_eye,
        }
        self.power_up()

    @property
    def is_in_use(self):
        return self.registers[4] != 0

    def power_up(self):
        self.registers, self.outputs, self.stop_bits = [0] * 72, set(), 1
        self.block = self._make_block(PROGRAM)
        for name, value in (self._settings | {"ClockMs": FIRST_CLOCK_MS}).items():
            self.block[name] = value

    def press_reset(self):
        self.block["ResetButton"] = True

    def scan(self, encoder, elapsed_ms=None, wiring=None):
        block, wiring = self.block, wiring or self
        signals = {
            "ClockMs": (block["ClockMs"] + (block["ScanMs"] if elapsed_ms is None else elapsed_ms)) % 2**32,
            "Encoder": encoder % 2**32,
            "EmergencyStop": wiring.emergency_stop,
            "GuardOpen": wiring.guard_open,
            "MaintenanceKey": wiring.maintenance_key,
            "LaneFull": [lane in wiring.lanes_full for lane in LANES],
            "EyeBlocked": [lane in wiring.eyes_blocked for lane in LANES],
            "GateHome": [lane not in wiring.gates_out for lane in LANES],
            "LaneEyeBlocked": [lane in wiring.lane_eyes_blocked for lane in LANES],
            "EndEyeBlocked": wiring.end_eye_blocked,
            "CommandBlock": wiring.registers[20:40],
        }
        for name, value in signals.items():
            block[name] = value
        block.scan()
        block["ResetButton"] = False
        self.registers = block["StatusBlock"] + signals["CommandBlock"] + block["ReturnTimes"]
        self.outputs = {lane for lane, is_on in enumerate(block["Gate"], 1) if is_on}
        self.stop_bits = self.registers[10]
        assert block["BeltMayRun"] == (not self.stop_bits)


class Twins(VirtualPlc):
    """The virtual PLC, with the block beside it on the same signals. They must agree in every scan."""

    def __init__(self, make_block, *settings, **more):
        self.twin, self.results = BlockPlc(make_block, *settings, **more), set()
        super().__init__(*settings, **more)

    def power_up(self):
        super().power_up()
        self._clock_ms = FIRST_CLOCK_MS
        self.twin.power_up()

    def press_reset(self):
        super().press_reset()
        self.twin.press_reset()

    def scan(self, encoder, elapsed_ms=None):
        self.twin.scan(encoder, elapsed_ms, wiring=self)
        super().scan(encoder, elapsed_ms)
        assert (self.twin.registers, self.twin.outputs) == (self.registers, self.outputs)
        self.results.add(self.registers[16])
