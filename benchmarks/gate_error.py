"""Where the carton's front really is as its gate starts to move, in each mode: the real service, in real time.

The spread of that distance is the gate error. It takes in the camera's measurement, the link and the timing.
"""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import Rig

MODES = {
    "PLC, 10 ms scan": ("relay", {"kind": "plc", "scan_ms": 10}),
    "relay, counter": ("relay", {}),
    "relay, counter, RTU 38400": ("relay", {"link": "rtu", "baud": 38400}),
    "relay, by sight": ("relay-by-sight", {}),
}

if __name__ == "__main__":
    for name, (scenario, plc) in MODES.items():
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Rig(Path(folder), scenario, 7001, cartons=50, plc=plc)) as rig,
        ):
            score = rig.start().finish().score
        gates, speed_mm_s = rig.line.scenario.gates, rig.line.scenario.belt.speed_mm_s
        # How far the carton's front still is from the gate when that is fully out.
        margins_mm = np.array(
            [
                carton.lead_mm
                + gates.centre_mm(carton.own_lane)
                - gates.length_mm / 2
                - carton.strokes_at_mm[0]
                - speed_mm_s * gates.stroke_ms / 1000
                for carton in rig.line.cartons
                if carton.strokes_at_mm
            ]
        )
        print(
            f"{name:26} error ±{margins_mm.std():.1f} mm (standard deviation); out {margins_mm.min():.0f} to "
            f"{margins_mm.max():.0f} mm before the carton; "
            f"{score.right_lane}/{score.sortable} in lane, {score.misrouted} misrouted",
            flush=True,
        )
