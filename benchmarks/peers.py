"""Times a frame, from pixels to command, beside the peers: on the same frames and the same core, in turns.

The first run installs the peers into an environment of their own, about 6 GB. Run it on an idle machine.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import sorter  # noqa: F401 - first, since it keeps numpy to one thread

# isort: split
import numpy as np

from sorter.harness.commission import station_for
from sorter.harness.virtual import VirtualRun
from sorter.identify.model import read_model
from sorter.service.loading import load_recogniser
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario
from sorter.station import Station, gates_for
from sorter.vision.camera_shift import CameraShiftMonitor
from sorter.vision.pipeline import VisionPipeline

HERE = Path(__file__).parent
PEERS = ("plain", "detector", "tuned", "thinned", "floor")
MODEL_A = Path(__file__).parent.parent / "tests" / "released" / "0.1.0" / "cartons.model"  # whole, for the peers
FRAMES_IN_A_ROUND, WARM_UP_ROUNDS = 120, 2  # until the belt is up to speed and learned
CROWDED = {"size_mm": [70, 50, 20], "gap_mm": [5, 10]}  # 12 in view, side by side and too close for any gate


class TimedStation:
    """One station runs the simulated line. Its twin is given the same calls, without the simulator between them."""

    def __init__(self, scenario, frames, seed):
        recogniser, catalogue = load_recogniser(None, None), drawn_catalogue()
        config = station_for(scenario, catalogue, recogniser.card.products)
        self.run = VirtualRun(Line(scenario, catalogue, seed), config, recogniser)
        self.outcomes, self._frames, self._calls, self._drawn = [], frames, [], 0
        view = self.run.station.vision.view
        vision = VisionPipeline(view, CameraShiftMonitor(view, None))
        self._twin = Station(config, self.run.station.plan, vision, gates_for(config, itertools.count(1).__next__), 0)
        for name in ("on_frame", "on_reading", "cycle"):  # all that a station does
            setattr(self.run.station, name, self._recorded(name))

    def _recorded(self, name):
        own = getattr(self.run.station, name)

        def call(argument):
            if name == "on_frame":
                self._frames[self._drawn] = argument.image_bgr
                argument, self._drawn = replace(argument, image_bgr=self._frames[self._drawn]), self._drawn + 1
            self._calls.append((getattr(self._twin, name), argument))
            return own(argument)

        return call

    def draw_a_round(self):
        self._calls, self._drawn = [], 0
        while self._drawn < len(self._frames):
            self.run.step()

    def take_turn_s(self):
        start_s = time.perf_counter()
        for call, argument in self._calls:
            call(argument)
        self.outcomes += [outcome.without_picture() for outcome in self._twin.take_outcomes() if outcome.is_final]
        return time.perf_counter() - start_s


def peers_python(environment):
    python, done = environment / "bin" / "python", environment / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", HERE / "peers.txt"], check=True)
        done.touch()
    return python


def take_turns(station, python, folder, rounds):
    """Each build's ms for a frame, in each round."""
    times_ms = {name: [] for name in ("station", *PEERS)}
    command = [python, HERE / "peer_builds.py", folder]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as peers,
    ):

        def peer_turn_s(name):
            print(name, file=peers.stdin, flush=True)
            return float(peers.stdout.readline() or sys.exit((folder / "log").read_text()))

        for _ in range(WARM_UP_ROUNDS + rounds):
            station.draw_a_round()
            for name, kept in times_ms.items():
                kept.append(1000 * (peer_turn_s(name) if name in PEERS else station.take_turn_s()) / FRAMES_IN_A_ROUND)
    return {name: kept[WARM_UP_ROUNDS:] for name, kept in times_ms.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="1280x1024", help="of the frames")
    parser.add_argument("--crowded", action="store_true", help="12 cartons in view, in place of one or two")
    parser.add_argument("--rounds", type=int, default=20, help=f"of {FRAMES_IN_A_ROUND} frames")
    parser.add_argument("--seed", type=int, default=9101)
    parser.add_argument("--environment", type=Path, default=HERE.parent / "build" / "peers", help="for the peers")
    options = parser.parse_args()
    python = peers_python(options.environment.absolute())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the peers inherit it
    width, height = map(int, options.size.split("x"))
    changes = {"cartons": 10_000, "camera": {"size_px": [width, height]}, "feed": CROWDED if options.crowded else {}}
    with tempfile.TemporaryDirectory() as scratch:
        folder, shape = Path(scratch), (FRAMES_IN_A_ROUND, height, width, 3)
        # In memory: a file on disk would be written out during the turns.
        (folder / "frames.npy").symlink_to(f"/proc/{os.getpid()}/fd/{os.memfd_create('frames')}")
        frames = np.asarray(np.lib.format.open_memmap(folder / "frames.npy", "w+", np.uint8, shape))
        (folder / "int8.onnx").write_bytes(read_model(MODEL_A).network_onnx)
        station = TimedStation(load_scenario("standard", changes), frames, options.seed)
        times_ms = take_turns(station, python, folder, options.rounds)
    assert station.outcomes == station.run.outcomes, "the timed station did not decide as the one on the line did"
    named = sum(outcome.item.identification.product is not None for outcome in station.outcomes)
    print(f"{options.size}: the station recorded {len(station.outcomes)} cartons, and named {named}.")
    ours_ms = times_ms.pop("station")
    print(f"{'station':10}{statistics.mean(ours_ms):7.2f} ms a frame")
    for name, theirs_ms in times_ms.items():
        low, high = np.quantile(np.divide(theirs_ms, ours_ms), [0.1, 0.9])
        ratio = sum(theirs_ms) / sum(ours_ms)
        print(f"{name:10}{statistics.mean(theirs_ms):7.2f} ms {ratio:6.1f}x (8 rounds in 10: {low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main()
