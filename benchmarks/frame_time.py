"""Times a 1280x1024 frame from pixels to command on one core, beside the plain build, on the same frames.

The plain build is MOG2 and contours at full size, and model A in eager torch once on every frame.
Needs the `train` extra. Run it on an idle machine: python benchmarks/frame_time.py
"""

import os
import statistics
import time

import cv2
import torch

from sorter.cli.common import load_recogniser
from sorter.config.recipe import load_recipe
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario
from sorter.training.network import Network
from sorter.trials.commission import station_for
from sorter.trials.virtual import VirtualRun

ROUNDS, FRAMES_IN_A_ROUND, WARM_UP_FRAMES = 9, 300, 240


class PlainBuild:
    def __init__(self):
        self.background = cv2.createBackgroundSubtractorMOG2()
        self.network = Network(load_recipe("default"), 13).eval()

    @torch.inference_mode()
    def see(self, frame_bgr):
        mask = cv2.threshold(self.background.apply(frame_bgr), 200, 255, cv2.THRESH_BINARY)[1]
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        x, y, width, height = cv2.boundingRect(max(contours, key=cv2.contourArea)) if contours else (0, 0, 99, 99)
        crop = cv2.resize(frame_bgr[y : y + height, x : x + width], (100, 100))
        self.network(torch.from_numpy(crop).permute(2, 0, 1)[None] / 255)


class Stopwatch:
    def __init__(self):
        self.total_s = 0.0

    def around(self, function):
        def timed(*arguments):
            start_s = time.perf_counter()
            result = function(*arguments)
            self.total_s += time.perf_counter() - start_s
            return result

        return timed

    def take_ms_a_frame(self):
        total_s, self.total_s = self.total_s, 0.0
        return 1000 * total_s / FRAMES_IN_A_ROUND


def next_frames(run, count):
    frames = []
    while len(frames) < count:
        if frame := run.step():
            frames.append(frame.image_bgr)
    return frames


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    recogniser, catalogue = load_recogniser(None), drawn_catalogue()
    scenario = load_scenario("standard", {"cartons": 110})
    run = VirtualRun(
        Line(scenario, catalogue, 77), station_for(scenario, catalogue, recogniser.card.products), recogniser
    )
    plain, ours, theirs = PlainBuild(), Stopwatch(), Stopwatch()
    for frame in next_frames(run, WARM_UP_FRAMES):
        plain.see(frame)
    for name in ("on_frame", "on_reading", "cycle"):  # all that the station does
        setattr(run.station, name, ours.around(getattr(run.station, name)))
    rounds = []
    for _ in range(ROUNDS):  # in turns, so that a slow spell of the machine hits both
        for frame in next_frames(run, FRAMES_IN_A_ROUND):
            theirs.around(plain.see)(frame)
        rounds.append((ours.take_ms_a_frame(), theirs.take_ms_a_frame()))
    score = run.run().score
    ratios = [plain_ms / station_ms for station_ms, plain_ms in rounds]
    station_ms, plain_ms = map(statistics.mean, zip(*rounds, strict=True))
    print(f"station      {station_ms:6.2f} ms a frame ({score.right_lane} of {score.sortable} in their own lane)")
    print(f"plain build  {plain_ms:6.2f} ms a frame")
    print(f"ratio        {plain_ms / station_ms:6.1f}x (rounds from {min(ratios):.1f} to {max(ratios):.1f})")


if __name__ == "__main__":
    main()
