"""The service's threads, and the watch that is kept over them, by us and by systemd."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sorter.errors import SorterError

LONGEST_TICK_S = 0.2  # time in which the whole process stood still counts against no worker


@dataclass
class Worker:
    thread: threading.Thread
    timeout_s: float
    silent_s: float = 0.0


class Workers:
    """A worker is a generator, which yields whenever it has got something done."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._workers: dict[str, Worker] = {}
        self._checked_s = self._pinged_s = time.monotonic()

    def start(self, name: str, work: Callable[[], Iterator[None]], timeout_s: float) -> threading.Thread:
        def run() -> None:
            with suppress(OSError):  # for `top -H`
                Path("/proc/thread-self/comm").write_text(name)
            try:
                for _ in work():
                    worker.silent_s = 0
            except BaseException as error:  # noqa: BLE001 - the service raises it again
                self.failure = self.failure or error

        worker = self._workers[name] = Worker(threading.Thread(target=run, name=name, daemon=True), timeout_s)
        worker.thread.start()
        return worker.thread

    def are_well(self) -> bool:
        """Tells systemd's watchdog so, as long as they are."""
        now_s = time.monotonic()
        elapsed_s, self._checked_s = min(now_s - self._checked_s, LONGEST_TICK_S), now_s
        for name, worker in self._workers.items():
            worker.silent_s += elapsed_s
            if worker.thread.is_alive() and worker.silent_s > worker.timeout_s:
                self.failure = self.failure or SorterError(f"The {name} thread hangs. Start the station again.")
        if not self.failure and now_s - self._pinged_s > 0.5:
            self._pinged_s = now_s
            notify("WATCHDOG=1")
        return not self.failure


def notify(message: str) -> None:
    """To systemd, if it started us."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
