"""A simulated line in another process, for the real service to run against in real time."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from ctypes import c_bool
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2
import tomlkit

from sorter.config.station import StationConfig
from sorter.errors import SorterError
from sorter.harness.result import Result, Truth, judge
from sorter.journal.schema import connect
from sorter.sim.catalogue import Catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import Scenario
from sorter.sim.server import LOOPBACK, LineServer

TO_TEACH, TO_TEACH_SHARE = ("iced-green-tea", "pickled-cabbage-noodles"), 0.35
SIMULATOR_DIED = "The simulator's process ended before the last carton. Check the machine's free memory."


def devices_of(server: LineServer) -> dict[str, Any]:
    """The settings that reach a served line."""
    plc = {"device": server.device} if server.device else {"port": server.plc_port}
    return {"plc": plc, "camera": {"source": f"sim://{LOOPBACK}:{server.camera_port}"}}


def station_toml(config: StationConfig) -> str:
    return tomlkit.dumps(config.model_dump(mode="json", exclude_none=True, exclude_unset=True))


def judge_served(truth: Truth, start_s: float, folder: Path) -> Result:
    """`start_s` is on the monotonic clock, and `folder` is the station's."""
    with closing(connect(folder)) as journal:
        return judge(truth, journal, start_s + time.time() - time.monotonic())


class RemoteLine:
    def __init__(self, pipe: Connection, is_wanted: c_bool) -> None:
        self._pipe, self._is_wanted = pipe, is_wanted
        self.devices, self._start_s = pipe.recv()

    def wait_for_the_end(self, wants_more: Callable[[], bool] = lambda: False) -> None:
        """While `wants_more`, the feed goes on, with many cartons of two untaught products."""
        with suppress(OSError):
            while not self._pipe.poll(0.2):
                self._is_wanted.value = wants_more()

    def result(self, folder: Path) -> Result:
        return judge_served(self._pipe.recv(), self._start_s, folder)


@contextmanager
def remote_line(scenario: Scenario, catalogue: Catalogue, seed: int) -> Iterator[RemoteLine]:
    context = multiprocessing.get_context("spawn")
    (pipe, far_end), is_wanted = context.Pipe(), context.RawValue(c_bool)
    simulator = context.Process(target=_simulate, args=(scenario, catalogue, seed, far_end, is_wanted), daemon=True)
    simulator.start()
    far_end.close()
    try:
        yield RemoteLine(pipe, is_wanted)
    except (EOFError, ConnectionResetError) as error:
        raise SorterError(SIMULATOR_DIED) from error
    finally:
        simulator.kill()
        simulator.join()


def _simulate(scenario: Scenario, catalogue: Catalogue, seed: int, pipe: Connection, is_wanted: c_bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    cv2.setNumThreads(1)
    server = LineServer(Line(scenario, catalogue, seed))
    with suppress(BrokenPipeError):
        pipe.send((devices_of(server), server.start_s))
        while not pipe.poll(0.1):  # the pipe becomes readable only when the parent has gone
            if is_wanted.value:
                with server.now() as line:
                    _feed_on(line, catalogue)
            if server.is_finished():
                with server.now() as line:
                    truth = Truth.of(line)
                pipe.send(truth)
                pipe.poll(None)


def _feed_on(line: Line, catalogue: Catalogue) -> None:
    scenario = line.scenario
    if line.cartons[-1].place_mm < line.belt_mm + 3 * scenario.camera.view_mm:
        feed = scenario.feed.model_copy(update={"strangers": TO_TEACH_SHARE})
        untaught = [product for product in catalogue.untaught if product.name in TO_TEACH]
        line.lay_more(scenario.model_copy(update={"cartons": 6, "feed": feed}), Catalogue(catalogue.taught, untaught))
