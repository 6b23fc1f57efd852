"""How soon `sorter run` is ready, and the most memory it holds, on the standard line in real time. Linux only."""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

from common import SORTER


def main():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*SORTER, "init", folder], check=True, stdout=subprocess.DEVNULL)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        line = subprocess.Popen([*SORTER, "simulate", "standard", "--serve", "--cartons", "50", "--json"], **pipes)
        line.stderr.readline()
        start_s = time.monotonic()
        station = subprocess.Popen([*SORTER, "run", "-c", f"{folder}/station.toml"], **pipes)
        next(entry for entry in station.stderr if json.loads(entry)["event"] == "ready")
        print(f"ready after  {time.monotonic() - start_s:.2f} s")
        score = json.loads(line.communicate()[0])
        peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{station.pid}/status").read_text())[1]
        station.terminate()
        station.communicate()
    print(f"peak memory  {int(peak_kb) / 1024:.0f} MB ({score['right_lane']} of {score['sortable']} in their own lane)")


if __name__ == "__main__":
    main()
