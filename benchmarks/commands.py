"""Times what users call, on small and large inputs. Run it on an idle machine.

python benchmarks/commands.py DATA [PART...]    parts: start, simulate, replay, photos, calibrate, train
"""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
from common import SORTER, sorter

from sorter.files import pictures_in
from sorter.sim.catalogue import drawn_catalogue
from sorter.sim.line import Line
from sorter.sim.scenario import load_scenario

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from commissioning import Crew
from helpers import Rig

SEED = 9301
SIZES_PX = ([640, 480], [1280, 1024], [2448, 2048])


def median_s(work, times=7):
    def took_s():
        start_s = time.monotonic()
        work()
        return time.monotonic() - start_s

    return statistics.median(took_s() for _ in range(times))


def show(what, run, more=""):
    print(f"{what:52}{run.wall_s:7.2f} s  {more}", flush=True)


def scenario_file(work, size_px):
    path = work / f"{size_px[0]}.toml"
    path.write_text(f"camera.size_px = {size_px}")
    return path


def start(_, work):
    for what, command in (("python -c pass", [sys.executable, "-c", "pass"]), ("--help", [*SORTER, "--help"])):
        took_s = median_s(lambda command=command: subprocess.run(command, check=True, capture_output=True))
        print(f"{what:52}{took_s:7.2f} s")
    with closing(Rig(work, cartons=1000)) as rig:
        ready_s = []
        for _ in range(7):
            ready_s.append(median_s(rig.start, 1))
            rig.stop()
    print(f"{'run, until it is ready':52}{statistics.median(ready_s):7.2f} s")


def simulate(_, work):
    for cartons, size_px in ((10, SIZES_PX[1]), (500, SIZES_PX[1]), (100, SIZES_PX[0]), (100, SIZES_PX[2])):
        run = sorter("simulate", scenario_file(work, size_px), "--cartons", cartons, "--seed", SEED)
        line = Line(load_scenario("standard", {"cartons": cartons}), drawn_catalogue(), SEED)
        belt_s = (line.cartons[-1].place_mm + line.end_mm) / line.set_speed_mm_s
        show(f"simulate, {cartons} cartons at {size_px}", run, f"{belt_s / run.wall_s:.1f}x real time")


def replay(_, work):
    videos = []
    for cartons, size_px in ((3, SIZES_PX[0]), (60, SIZES_PX[1]), (20, SIZES_PX[2])):
        videos.append(work / f"{size_px[0]}.mp4")
        sorter("simulate", scenario_file(work, size_px), "--cartons", cartons, "--seed", SEED, "--video", videos[-1])
    for video in videos:
        capture, start_s, frames = cv2.VideoCapture(str(video)), time.monotonic(), 0
        while capture.read()[0]:
            frames += 1
        decoding_s, run = time.monotonic() - start_s, sorter("replay", video)
        more = f"{frames / 60 / run.wall_s:.1f}x real time; decoding alone takes {decoding_s:.1f} s"
        show(f"replay, {frames} frames {video.stem} wide, {len(run.lines)} cartons", run, more)


def photos(data, work):
    """Real photos against a model of drawn ones are all unknown items, which is the slowest case."""
    model = Path(__file__).parent.parent / "models" / "cartons.model"
    for name, count in (("few", 3), ("many", 770)):
        command = [*SORTER, "photos", work / name, "--count", str(count), "--seed", str(SEED)]
        subprocess.run(command, check=True, capture_output=True)
    many, unknown_items = pictures_in(work / "many" / "teach"), data / "cartons" / "untaught"
    show("classify, 1 photo", sorter("classify", model, many[0]))
    for folder in (work / "many" / "teach", unknown_items):
        run = sorter("classify", model, folder)
        named = sum(line["product"] is not None for line in run.lines)
        show(
            f"classify, {len(run.lines)} photos, {named} named",
            run,
            f"{1000 * run.wall_s / len(run.lines):.1f} ms each",
        )
    for folder in (work / "few" / "test", work / "many" / "test"):
        run = sorter("evaluate", model, folder, "--untaught", unknown_items, "-o", work / "report.html")
        show(f"evaluate, {len(pictures_in(folder))} photos and {len(pictures_in(unknown_items))} untaught", run)


def calibrate(_, work):
    for size_px in ([640, 512], [2448, 2048]):
        (folder := work / f"station-{size_px[0]}").mkdir()
        line = {"cartons": 1, "events": [], "feed": {"first_mm": -3000}, "camera": {"size_px": size_px}}
        with closing(Rig(folder, "commissioning", SEED, **line)) as rig:
            crew = Crew(rig)
            for name, step in (
                ("camera and plc", crew.connect),
                ("belt", crew.calibrate_belt),
                ("motion", crew.calibrate_motion),
                ("gates", lambda crew=crew: crew.calibrate_gates("eyes")),
            ):
                before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                wall_s, busy_s = median_s(step, 1), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
                print(f"{f'calibrate {name} at {size_px}':52}{wall_s:7.2f} s, {busy_s:.1f} s of it busy", flush=True)


def train(data, work):
    real = data / "cartons" / "teach"
    for product in sorted(path for path in real.iterdir() if path.is_dir())[:2]:
        (work / "two" / product.name).mkdir(parents=True)
        for path in pictures_in(product)[:5]:
            (work / "two" / product.name / path.name).symlink_to(path)
    for folder in (work / "two", real):
        run = sorter("train", folder, "-o", work / "new.model", "--seed", SEED, "--device", "cpu")
        show(f"train, {len(run.lines[0]['products'])} products from {run.lines[0]['photos']} photos", run)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, simulate, replay, photos, calibrate, train)}
    if not sys.argv[1:] or set(sys.argv[2:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(sys.argv[1]).absolute(), Path(scratch))
