"""Runs the real service in real time, against a simulator in another process."""

import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import cv2

from sorter.errors import SorterError
from sorter.records import Outcome
from sorter.service import Service
from sorter.sim.catalogue import Catalogue
from sorter.sim.feed import Carton
from sorter.sim.line import Line
from sorter.sim.scenario import Scenario
from sorter.sim.server import LOOPBACK, LineServer
from sorter.trials.commission import station_for
from sorter.trials.result import Result, judge
from sorter.vision.recognise import Recogniser

SIMULATOR_DIED = "The simulator's process ended before the last carton. Check the machine's free memory."


def run_live(
    scenario: Scenario,
    catalogue: Catalogue,
    seed: int,
    recogniser: Recogniser,
    on_outcome: Callable[[Outcome], None],
) -> Result:
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    simulator = context.Process(target=_simulate, args=(scenario, catalogue, seed, far_end), daemon=True)
    simulator.start()
    far_end.close()
    try:
        plc_port, camera_port = pipe.recv()
        ports = {"plc": {"port": plc_port}, "camera": {"source": f"sim://{LOOPBACK}:{camera_port}"}}
        service = Service(station_for(scenario, catalogue, recogniser.card.products, ports), recogniser)
        outcomes: list[Outcome] = []

        def stop_at_the_end() -> None:
            pipe.poll(None)
            service.stop()

        def keep(outcome: Outcome) -> None:
            outcomes.append(outcome.without_picture())
            on_outcome(outcome)

        threading.Thread(target=stop_at_the_end, daemon=True).start()
        service.run(keep)
        cartons: list[Carton]
        cartons, first_count = pipe.recv()
    except (EOFError, ConnectionResetError) as error:
        raise SorterError(SIMULATOR_DIED) from error
    finally:
        simulator.kill()
        simulator.join()
    return judge(cartons, outcomes, first_count, scenario.plc.counts_per_mm)


def _simulate(scenario: Scenario, catalogue: Catalogue, seed: int, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    cv2.setNumThreads(1)
    line = Line(scenario, catalogue, seed)
    server = LineServer(line)
    with suppress(BrokenPipeError):
        pipe.send((server.plc_port, server.camera_port))
        while not pipe.poll(0.1):  # the pipe becomes readable only when the parent has gone
            if server.is_finished():
                pipe.send((line.cartons, line.first_count))
                pipe.poll(None)
