"""Times the whole path from `sorter init` to 13 products with lanes, on a line whose geometry it is not told.

Then it sorts. The simulator shares the two cores. Run it on an idle machine: python benchmarks/whole_path.py
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from common import metrics

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from commissioning import Crew
from helpers import Rig

if __name__ == "__main__":
    line = {
        "cartons": 1,
        "events": [],
        "feed": {"first_mm": -3000},
        "camera": {"size_px": [960, 768]},
        "gates": {"count": 13},
    }
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder), "commissioning", 7001, **line)) as rig:
        start_s = time.monotonic()
        crew = Crew(rig)
        crew.connect()
        crew.calibrate_belt()
        crew.calibrate_motion()
        crew.calibrate_gates("eyes")
        crew.test_fire()
        scale_error, gate_errors_mm = crew.errors()
        print(
            f"calibrated after {time.monotonic() - start_s:.0f} s: "
            f"scale {scale_error:+.3%}, gates {[round(mm) for mm in gate_errors_mm]} mm",
            flush=True,
        )
        rig.line.set_speed_mm_s, names = 1500, {product: f"our {product}" for product in rig.line.lanes}
        crew.teach(names, cartons=10)
        frames = {name: value for name, value in metrics(rig.folder).items() if name.startswith("sorter_frames")}
        print(f"as training ends: {frames}")
        crew.route(names)
        print(f"sorting after {time.monotonic() - start_s:.0f} s", flush=True)
        print(crew.sort(200, names, strangers=0.05))
