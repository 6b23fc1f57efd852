"""The real service, with its journal and page, against a line in real time. Run it on an idle machine.

python benchmarks/realtime.py fast [MINUTES]       the `fast` line, for ten minutes
python benchmarks/realtime.py limit                faster and faster, until it breaks
python benchmarks/realtime.py latency [MINUTES]    the standard line, with a PLC scan of 2 ms
python benchmarks/realtime.py empty                what an empty belt costs
python benchmarks/realtime.py soak [MINUTES]       the standard line for half an hour, with a page open
"""

import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import cv2
from common import live_stream, metrics, score_text, status_of
from film import Film

from sorter.sim.scenario import load_scenario

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import Rig

SEED = 9201
FAST_A_MINUTE, STANDARD_A_MINUTE = 900, 125


@contextmanager
def running(scenario, cartons, is_filmed=False, **changes):
    whole = load_scenario(scenario, changes | {"cartons": round(cartons)}).model_dump(exclude_none=True)
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder), scenario, SEED, **whole)) as rig:
        if is_filmed:
            Film(rig.server, rig.line)
        yield rig.start()


def pass_carton(rig, number):
    """Waits until it is under the camera."""
    while rig.line.belt_mm < rig.line.cartons[number].place_mm:
        time.sleep(0.02)


def thread_times_s(pid):
    """The processor time of the threads, by name."""
    times_s = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        times_s[(task / "comm").read_text().strip()] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return times_s


def quantiles_ms(figures, name):
    labels = {"median": "0.5", "p99": "0.99", "p99.9": "0.999", "most": "1.0"}
    times_s = {label: figures.get(f'sorter_{name}_seconds{{quantile="{share}"}}') for label, share in labels.items()}
    return ", ".join(f"{label} {1000 * time_s:.1f} ms" for label, time_s in times_s.items() if time_s)


def ride(rig):
    """Prints how the station did, from the fifth carton to the fifth from last. Returns the share that it sorted."""
    marks = []
    for number in (4, -5):
        pass_carton(rig, number)
        marks.append((metrics(rig.folder), time.monotonic()))
    (first, start_s), (last, end_s) = marks
    result, took_s = rig.finish(), end_s - start_s
    frames, dropped, busy_s = (
        last[name] - first[name]
        for name in ("sorter_frames_total", "sorter_frames_dropped_total", "process_cpu_seconds_total")
    )
    exposed = round(took_s * rig.line.scenario.camera.frames_per_s)
    print(f"{60 * (result.score.cartons - 9) / took_s:.0f} cartons a minute for {took_s:.0f} s: {score_text(result)}")
    print(f"  of {exposed} frames, {max(0, exposed - frames):.0f} never fetched and {dropped:.0f} dropped by the core")
    print(f"  from frame to acceptance: {quantiles_ms(last, 'command')}")
    print(f"  {busy_s / took_s:.0%} of a core, {last['process_resident_memory_bytes'] / 1e6:.0f} MB", flush=True)
    return result.score.right_lane / result.score.sortable


def fast(minutes=10):
    _sped_up(1.03, 60 * minutes)  # at exactly 3 m/s, the line feeds only 890 a minute


def limit():
    print("With only the belt faster:")
    for times in (1.15, 1.3, 1.5, 2):
        if _sped_up(times) < 0.5:
            break
    print("With camera and gates quicker too, so that the controller is what breaks:")
    for times in (2, 3, 4, 5, 6, 6.5):
        quicker = {
            "camera": {"frames_per_s": 120 * times, "exposure_ms": 0.25 / times},
            "gates": {"first_mm": 600 * times, "stroke_ms": 1, "return_ms": 1},
            "plc": {"scan_ms": 1},
        }
        if _sped_up(times, **quicker) < 0.5:
            break


def _sped_up(times, for_s=20, **changes):
    belt = load_scenario("fast").belt
    speed_mm_s = times * belt.speed_mm_s
    changes |= {
        "belt": {"speed_mm_s": speed_mm_s},
        "feed": {"first_mm": speed_mm_s**2 / belt.acceleration_mm_s2 / 2 + speed_mm_s},
    }
    with running("fast", times * FAST_A_MINUTE * for_s / 60, is_filmed=True, **changes) as rig:
        return ride(rig)


def latency(minutes=3):
    with running("standard", minutes * STANDARD_A_MINUTE, plc={"scan_ms": 2}) as rig:
        ride(rig)


def empty(rounds=6, round_s=10):
    with running("standard", 1, feed={"first_mm": 1e6}) as rig:
        time.sleep(15)  # until the belt is learned and the black box is full
        shares, frames = [], metrics(rig.folder)["sorter_frames_total"]
        for _ in range(int(rounds)):
            before = thread_times_s(rig.process.pid)
            time.sleep(round_s)
            used = {key: (now_s - before[key]) / round_s for key, now_s in thread_times_s(rig.process.pid).items()}
            shares.append((used.pop("camera"), sum(used.values())))
        rate = (metrics(rig.folder)["sorter_frames_total"] - frames) / rounds / round_s
        assert len(rig.logged("fault")) == len(rig.logged("fault cleared")), rig.log
    getting, beyond = zip(*shares, strict=True)
    print(f"At {rate:.1f} frames a second, getting them takes {statistics.mean(getting):.1%} of a core.")
    print(f"All else takes {statistics.mean(beyond):.1%} (rounds from {min(beyond):.1%} to {max(beyond):.1%}).")


def soak(minutes=30):
    with running("standard", 1.02 * minutes * STANDARD_A_MINUTE) as rig, ExitStack() as stack:
        pass_carton(rig, 0)
        live_stream(rig.folder, stack)
        print("minute   MB  threads  files  the core's time against the simulator's; a frame in the core")
        start_s, before_s = time.monotonic(), (thread_times_s(rig.process.pid)["core"], time.process_time())
        for minute in range(1, int(minutes) + 1):
            time.sleep(start_s + 60 * minute - time.monotonic())
            status, figures = status_of(rig.process.pid), metrics(rig.folder)
            now_s = (thread_times_s(rig.process.pid)["core"], time.process_time())
            share, before_s = (now_s[0] - before_s[0]) / (now_s[1] - before_s[1]), now_s
            row = f"{minute:6} {status.memory_mb:4.0f} {status.threads:8} {status.files:6} {share:5.2f}"
            print(f"{row}  {quantiles_ms(figures, 'frame')}", flush=True)
        passed = sum(carton.place_mm < rig.line.belt_mm for carton in rig.line.cartons)
        print(f"Peak {status.peak_mb:.0f} MB at {passed / minute:.0f} cartons a minute")
        print(f"From frame to acceptance: {quantiles_ms(figures, 'command')}")
        print(score_text(rig.finish()))


if __name__ == "__main__":
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.0005)  # the simulator's camera must not keep its PLC waiting
    trials = {trial.__name__: trial for trial in (fast, limit, latency, empty, soak)}
    if sys.argv[1:2] and sys.argv[1] in trials:
        trials[sys.argv[1]](*map(float, sys.argv[2:]))
    else:
        sys.exit(__doc__)
