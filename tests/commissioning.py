"""An integrator and an operator at a simulated line. The commands are told only what a tape measure gives."""

import json
import subprocess
import time

import numpy as np
from helpers import SORTER, json_lines, sorter, until

from sorter.config.station import load_station
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.feed import lay_cartons
from sorter.sim.score import score


class Crew:
    def __init__(self, rig):
        self.rig, self.line, self.at = rig, rig.line, ["-c", rig.folder]
        self._rng = np.random.default_rng(5)
        self.line.cartons[0].is_on_belt = False
        rig.path.unlink()
        assert sorter("init", rig.folder).returncode == 0

    def put_on(self, count, ahead_mm=1200, **feed):
        scenario = self.line.scenario
        usual = {"target_every": None, "gap_mm": (300, 450), "angle_deg": (0, 360)}
        with self.rig.server.now() as line:
            first_mm = max(line.belt_mm + ahead_mm, line.cartons[-1].tail_mm + 400)
            feed = scenario.feed.model_copy(update=usual | {"first_mm": first_mm} | feed)
            cartons = lay_cartons(
                scenario.model_copy(update={"cartons": count, "feed": feed}), drawn_catalogue(), self._rng
            )
            line.cartons += cartons
        return cartons

    def wait_until_past(self, place_mm):
        def is_past():
            with self.rig.server.now() as line:
                return line.belt_mm > place_mm

        until(is_past, 600)

    def step(self, *arguments, meanwhile=lambda process: None):
        """Runs a command, and does `meanwhile` once it has said what to do."""
        command = [*SORTER, *map(str, [*arguments, *self.at, "--json"])]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, encoding="utf-8", **pipes) as process:
            try:
                told = process.stderr.readline()
                meanwhile(process)
                out, more = process.communicate(timeout=200)
            finally:
                process.kill()
        assert process.returncode == 0, told + more + out
        return [json.loads(line) for line in out.splitlines()]

    def connect(self):
        self.step("calibrate", "camera", "--source", f"sim://127.0.0.1:{self.rig.server.camera_port}")
        self.step("calibrate", "plc", "--host", "127.0.0.1", "--port", self.rig.server.plc_port)

    def calibrate_belt(self):
        heights = ["--camera-height-mm", self.line.scenario.camera.height_mm, "--tallest-carton-mm", 250]
        return self.step(
            "calibrate", "belt", *heights, meanwhile=lambda _: self.put_on(1, 700, target_every=1, angle_deg=(5, 5))
        )

    def calibrate_motion(self, *options, **feed):
        def run_and_stop(_):
            self.wait_until_past(self.put_on(feed.pop("count", 1), 700, **feed)[-1].place_mm + 1400 * (not options))
            self.rig.inject("stop", for_s=0.6)

        return self.step("calibrate", "motion", *options, meanwhile=run_and_stop)

    def calibrate_gates(self, by, *options):
        gates = self.line.scenario.gates

        def jog(process):
            [carton] = self.put_on(1, 2300, angle_deg=(-5, 5))
            if by != "eyes":
                self.wait_until_past(carton.lead_mm - 700)
                self.line.set_speed_mm_s = 500  # a jog
            for lane in range(1, gates.count + 1) if by != "eyes" else ():
                self.line.stop_at_mm = carton.lead_mm + gates.centre_mm(lane)
                self.wait_until_past(self.line.stop_at_mm - 0.5)
                if by == "pause":
                    time.sleep(1)
                    continue
                while "press Enter" not in process.stderr.readline():
                    pass
                print(file=process.stdin, flush=True)
                time.sleep(0.4)
            self.line.stop_at_mm = float("inf")

        self.wait_until_past(self.line.cartons[-1].tail_mm + (self.line.end_mm if by == "eyes" else 500))
        data_sheet = ["--length-mm", gates.length_mm, "--stroke-ms", gates.stroke_ms, "--return-ms", gates.return_ms]
        way = ["--lanes", gates.count, "--by", by, "--pause-s", 0.6]
        return self.step("calibrate", "gates", *way, *data_sheet, *options, meanwhile=jog)

    def errors(self):
        """The scale's, as a share, and each gate's in mm."""
        config, truth = load_station(self.rig.path), self.line.scenario
        gates_mm = [gate.from_camera_mm - truth.gates.centre_mm(gate.lane) for gate in config.gates]
        return config.belt.counts_per_mm / truth.plc.counts_per_mm - 1, gates_mm

    def test_fire(self):
        self.line.plc.maintenance_key = True
        self.step("calibrate", "fire")
        self.line.plc.maintenance_key = False

    def teach(self, names, *options, cartons=8):
        """`names` has the operator's name for each of the simulator's products."""
        self.rig.start()
        self.wait_until_past(max(self.line.belt_mm + 1500, self.line.cartons[-1].tail_mm + 500))
        for product, name in names.items():
            self.step(
                "teach",
                "collect",
                name,
                "--cartons",
                cartons,
                meanwhile=lambda _, p=product: self.put_on(cartons, 600, products=[p]),
            )
        [comparison] = json_lines("teach", "train", *options, *self.at)
        assert sorter("teach", "approve", *self.at).returncode == 0
        return comparison

    def route(self, names):
        for product, name in names.items():
            assert sorter("route", name, self.line.lanes[product], *self.at).returncode == 0

    def sort(self, count, products, strangers=0.0):
        cartons = self.put_on(count, products=list(products), strangers=strangers)
        self.wait_until_past(cartons[-1].tail_mm + self.line.end_mm)
        return score(cartons)
