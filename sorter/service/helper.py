"""Runs `sorter` in a second process of low priority, so that heavy work cannot hold up the core."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from sorter.errors import SorterError

NICENESS = 8  # a sixth of the weight of other work: it gives way, and still ends
# Threads that spin while they wait would waste the little time that they get.
NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}


class Helper:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self.is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True
        if self._process:
            self._process.terminate()

    def run(self, *arguments: object, on_progress: Callable[[float], object] = lambda _: None) -> list[Any]:
        """The JSON lines that it prints."""
        if self.is_stopped:
            raise SorterError("It was discarded.")
        command, results = [sys.executable, "-m", "sorter", *map(str, arguments), "--json"], []
        environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"} | NO_SPINNING
        with TemporaryFile("w+", encoding="utf-8") as errors:
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, encoding="utf-8", env=environment
            ) as process:
                self._process = process
                with suppress(OSError):  # it may have ended already
                    os.setpriority(os.PRIO_PROCESS, process.pid, NICENESS)
                    os.sched_setscheduler(process.pid, os.SCHED_BATCH, os.sched_param(0))
                    Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")  # short of memory, it goes first
                for line in process.stdout or ():
                    if line.endswith("\n"):  # a killed process may leave half a line
                        record = json.loads(line)
                        on_progress(record["progress"]) if "progress" in record else results.append(record)
            if process.returncode:
                errors.seek(0)
                cause = errors.read().rpartition("Error: ")[2].strip()
                raise SorterError(cause or "Training was killed. Check the machine's free memory.")
            return results
