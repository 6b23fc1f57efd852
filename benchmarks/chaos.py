"""Mixes every fault, and audits the result.

python benchmarks/chaos.py virtual          20,000 cartons in virtual time
python benchmarks/chaos.py tcp | rtu        five minutes of the real service on that link
python benchmarks/chaos.py kills            the real service, killed and restarted 20 times
python benchmarks/chaos.py compiled         as tcp, with the compiled plc/SorterLink.st as the PLC; it needs iec2c
"""

import json
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

from common import sorter

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import Rig
from plc_program import BlockPlc, CompiledBlock

SEEDS = (7001, 7002, 7003, 7004)  # kept for this; development uses small seeds
GREATEST = ("longest_stroke_mm", "slowest_recovery_s")


def virtual():
    with ThreadPoolExecutor(2) as pool:
        runs = list(
            pool.map(lambda seed: sorter("simulate", "chaos", "--seed", seed, "--cartons", 5200).lines[0], SEEDS)
        )
    reasons = sum((Counter(run.pop("reasons")) for run in runs), Counter())
    return {key: (max if key in GREATEST else sum)(run[key] for run in runs) for key in runs[0]} | {"reasons": reasons}


def real(**changes):
    """The simulator cannot reach the service's process, so its stalls and kills are carried out here."""
    settings = {"gates": {"count": 4}, "feed": {"strangers": 0.05}}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Rig(Path(folder), "chaos", SEEDS[0], **settings, **changes)) as rig,
    ):
        rig.start()
        done = 0
        while not rig.server.is_finished():
            for fault in rig.line.injector.log[done:]:
                done += 1
                if fault.kind in ("stall", "kill"):
                    rig.process.send_signal(signal.SIGSTOP if fault.kind == "stall" else signal.SIGKILL)
                    time.sleep(fault.end_s - fault.start_s)
                    if fault.kind == "stall":
                        rig.process.send_signal(signal.SIGCONT)
                    else:
                        rig.process.wait()
                        rig.start()
                    fault.end_s = time.monotonic() - rig.server.start_s  # a kill ends when the service is ready
            time.sleep(0.02)
        result = rig.finish().as_json()
        return result | {"seconds": round(rig.line.time_s), "starts": len(rig.logged("ready"))}


def compiled():
    if not shutil.which("iec2c"):
        sys.exit("Error: iec2c is not on the path. plc/README.md says how to build it.")
    with patch("sorter.sim.line.VirtualPlc", partial(BlockPlc, CompiledBlock)):
        return RUNS["tcp"]()


RUNS = {
    "virtual": virtual,
    "tcp": lambda: real(cartons=580, chaos={"every": 18}),
    "rtu": lambda: real(cartons=580, chaos={"every": 18}, plc={"link": "rtu", "baud": 38400}),
    "compiled": compiled,
    "kills": lambda: real(
        cartons=262,
        chaos={"every": 10**6},
        events=[{"kind": "kill", "carton": 10, "every": 13, "for_s": 0.1, "before_mm": 0}],
    ),
}

if __name__ == "__main__":
    print(json.dumps(RUNS[sys.argv[1]]()))
