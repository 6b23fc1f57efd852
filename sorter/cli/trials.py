"""Commands that need no hardware: demo, simulate, replay."""

import sys
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.common import (
    AsJson,
    ModelFile,
    Pictures,
    Seed,
    load_recogniser,
    numbers,
    print_json,
    progress_bar,
    save_evidence,
    start_logging,
)
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.config.station import Point
    from sorter.sim.line import Line
    from sorter.trials.result import Result

SERVED_PLC_PORT, SERVED_CAMERA_PORT = 5020, 5021  # the ports in the file that `init` writes


def demo(
    cartons: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many ride the belt.")] = 36,
    seed: Seed = 0,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole station on a simulated line, in real time."""
    from sorter.records import Outcome
    from sorter.sim.catalogue import drawn_catalogue
    from sorter.sim.scenario import load_scenario
    from sorter.trials.live import run_live

    recogniser = load_recogniser(model)
    start_logging("error")  # each reject shows its reason
    print(
        f"{cartons} cartons ride a simulated belt at 1.5 m/s, past 13 gates driven over Modbus TCP.",
        file=sys.stderr,
    )
    counter = count(1)
    with progress_bar("Cartons") as update:

        def show(outcome: Outcome) -> None:
            number = next(counter)
            where = f"lane {outcome.lane}" if outcome.lane else f"reject: {outcome.reason}"
            print(f"{number:4}  {outcome.sighting.verdict.product or '?':28} {where}", file=sys.stderr)
            update(number, cartons)

        result = run_live(load_scenario("standard", {"cartons": cartons}), drawn_catalogue(), seed, recogniser, show)
    _print_result(result, as_json)


def simulate(
    scenario: Annotated[str, typer.Argument(help="A scenario's name, such as standard, or its file.")],
    seed: Seed = 0,
    cartons: Annotated[
        int | None, typer.Option(min=1, help="How many ride, in place of the scenario's number.")
    ] = None,
    faces: Annotated[
        Path | None,
        typer.Option(help="Lay the photos of DIR/test and DIR/untaught on the belt.", metavar="DIR"),
    ] = None,
    model: ModelFile = None,
    video: Annotated[Path | None, typer.Option(help="Write the frames to this .mp4, .avi or .mkv file.")] = None,
    pictures: Pictures = None,
    serve: Annotated[bool, typer.Option("--serve", help="Run only the line, in real time, for `sorter run`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a scenario in virtual time, and score where the cartons land."""
    from sorter.devices.video import video_writer
    from sorter.files import SHIPPED_MODEL
    from sorter.records import Outcome
    from sorter.sim.catalogue import drawn_catalogue, photo_catalogue
    from sorter.sim.line import Line
    from sorter.sim.scenario import load_scenario
    from sorter.trials.commission import station_for
    from sorter.trials.virtual import VirtualRun

    if serve and (video or model or pictures):
        raise BadInputError("--serve runs no station and writes no video. Leave out --model, --video and --pictures.")
    plan = load_scenario(scenario, {"cartons": cartons} if cartons else {})
    catalogue = photo_catalogue(faces) if faces else drawn_catalogue(plan.feed.goods)
    model = model or SHIPPED_MODEL.with_stem(plan.feed.goods)
    recogniser = load_recogniser(model)
    config = station_for(plan, catalogue, recogniser.card.products)
    if config.damage_model:
        recogniser = load_recogniser(model, Path(scenario).parent / config.damage_model)
    line = Line(plan, catalogue, seed)
    if serve:
        _print_result(_serve(line), as_json)
        return
    run = VirtualRun(line, config, recogniser)
    with ExitStack() as stack:
        write = video and stack.enter_context(video_writer(video, plan.camera.frames_per_s, plan.camera.size_px))
        update = stack.enter_context(progress_bar("Cartons"))

        def on_outcome(outcome: Outcome) -> None:
            update(len(run.outcomes), plan.cartons)
            save_evidence(pictures, outcome.sighting.id, outcome.sighting.verdict)

        result = run.run(on_frame=lambda frame: write and write(frame.image_bgr), on_outcome=on_outcome)
    _print_result(result, as_json)


def replay(
    video: Annotated[Path, typer.Argument(help="A video file, or a folder of frames.")],
    belt: Annotated[
        str | None,
        typer.Option(
            metavar="CORNERS",
            help="Eight numbers: the belt's corners in pixels, starting with the two where cartons enter. "
            "Without it, the belt fills the picture and runs to the right.",
        ),
    ] = None,
    model: ModelFile = None,
    annotate: Annotated[Path | None, typer.Option(help="Write a video with outlines and names.")] = None,
    pictures: Pictures = None,
    fps: Annotated[float, typer.Option(min=0.1, max=10_000, help="The frame rate of a folder.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Run a video or a folder of frames through the station, with no PLC."""
    from sorter.devices.video import Recording, video_writer
    from sorter.files import PICTURE_SUFFIXES
    from sorter.trials.replay import replay as run_replay
    from sorter.vision.view import BeltView

    if annotate and annotate.resolve() == video.resolve():
        raise BadInputError("--annotate would replace the video itself. Give another name.")
    if video.suffix.lower() in PICTURE_SUFFIXES - {".gif"} and video.is_file():
        raise BadInputError(f"{video} is one picture. Give a video or a folder of frames, or use `sorter classify`.")
    recording = Recording(video, fps)
    height, width = recording.first_bgr.shape[:2]
    view = BeltView.unmeasured(_corners(belt or f"0,0,0,{height - 1},{width - 1},{height - 1},{width - 1},0"))
    recogniser = load_recogniser(model)
    items = named = 0
    with ExitStack() as stack:
        write = (
            stack.enter_context(video_writer(annotate, recording.frames_per_s, (width, height))) if annotate else None
        )
        for sighting in run_replay(recording, view, recogniser, write):
            items, named = items + 1, named + (sighting.verdict.product is not None)
            save_evidence(pictures, sighting.id, sighting.verdict)
            time_s = round(sighting.crossed_s or 0, 3)
            if as_json:
                print_json({"id": sighting.id, "time_s": time_s} | sighting.verdict.as_json())
            else:
                print(f"{time_s:8.2f} s  item {sighting.id}: {sighting.verdict}")
    print(f"Items that crossed the middle: {items}. Named: {named}.", file=sys.stderr)
    if not items:
        print(
            "Only items that run from the first two corners of --belt count; by default, left to right.",
            file=sys.stderr,
        )


def _corners(text: str) -> "list[Point]":
    from sorter.config.station import check_corners

    values = numbers("--belt", text, "0,0,0,479,639,479,639,0")
    try:
        return check_corners(list(zip(values[::2], values[1::2], strict=True)))
    except ValueError as error:
        raise BadInputError(f"--belt: {error}") from error


def _serve(line: "Line") -> "Result":
    from sorter.sim.score import score
    from sorter.sim.server import LineServer
    from sorter.trials.result import Result

    server = LineServer(line, SERVED_PLC_PORT, SERVED_CAMERA_PORT)
    print(
        f"PLC on 127.0.0.1:{server.plc_port}, camera on sim://127.0.0.1:{server.camera_port}. "
        "The belt starts when a station connects.",
        file=sys.stderr,
    )
    while not server.is_finished():
        time.sleep(0.1)
    return Result(score(line.cartons), reasons={}, records=0, phantoms=0)  # those are in the station's log


def _print_result(result: "Result", as_json: bool) -> None:
    score = result.score
    if as_json:
        print_json(result.as_json())
    else:
        rows = [
            ("In their own lane", score.right_lane, score.sortable),
            ("Misrouted", score.misrouted, score.sortable),
            *([("Jammed at their gate", score.jammed, score.sortable)] if score.jammed else []),
            ("Good ones turned away", score.turned_away, score.sortable),
            ("Strangers let through", score.strangers_passed, score.strangers),
            *([("Damaged let through", score.damaged_passed, score.damaged)] if score.damaged else []),
        ]
        print(f"{score.cartons} cartons rode the belt.")
        for label, part, whole in rows:
            print(f"  {label:24}{part:6} of {whole}")
        if result.reasons:
            print("Rejects: " + ", ".join(f"{number} {reason}" for reason, number in result.reasons.items()))
    if score.misrouted:
        raise typer.Exit(1)
