"""Commands for the simulated line: demo, simulate."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sorter.cli.common import (
    AsJson,
    ModelFile,
    Pictures,
    Seed,
    load_recogniser,
    print_json,
    progress_bar,
    save_evidence,
    start_logging,
)
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.config.station import StationConfig
    from sorter.harness.result import Result
    from sorter.sim.line import Line

DEMO_CARTONS = 36
SERVED_PLC_PORT, SERVED_CAMERA_PORT = 5020, 5021  # the ports in the file that `init` writes


def demo(
    cartons: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="How many ride the belt. [default: 36, and more while a page is open]"),
    ] = None,
    seed: Seed = 0,
    model: ModelFile = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole station and its page on a simulated line, in real time."""
    import threading
    from tempfile import TemporaryDirectory

    from sorter.cli.line import serve
    from sorter.config.station import load_station
    from sorter.harness.commission import station_for
    from sorter.harness.live import remote_line, station_toml
    from sorter.journal.state import State
    from sorter.records import Outcome
    from sorter.service.running import Service
    from sorter.sim.catalogue import drawn_catalogue
    from sorter.sim.scenario import load_scenario

    products, catalogue = load_recogniser(model).card.products, drawn_catalogue()
    scenario = load_scenario("standard", {"cartons": cartons or DEMO_CARTONS})
    start_logging("error")  # each reject shows its reason
    what = f"{scenario.cartons} cartons ride a simulated belt at 1.5 m/s, past 13 gates driven over Modbus TCP."
    print(
        what + "\nWhile the page is open more follow, with two new products to teach." * (not cartons), file=sys.stderr
    )
    with TemporaryDirectory(prefix="sorter-demo-") as folder, remote_line(scenario, catalogue, seed) as line:
        state = State(Path(folder, "station.toml"))
        own = {"model": model.absolute() if model else None, "allow_strangers": True}
        state.station_file.write_text(
            station_toml(station_for(scenario, catalogue, products, line.devices | own)), "utf-8"
        )
        service = Service(state, load_station(state.station_file))

        def stop_at_the_end() -> None:
            from sorter.web.api import LiveStream

            line.wait_for_the_end(lambda: not cartons and LiveStream.open_count > 0)
            service.stop()

        threading.Thread(target=stop_at_the_end, daemon=True).start()
        with progress_bar("Cartons") as update:

            def show(number: int, outcome: Outcome) -> None:
                where = f"lane {outcome.lane}" if outcome.lane else f"reject: {outcome.reason}"
                print(f"{number:4}  {outcome.item.identification.product or '?':28} {where}", file=sys.stderr)
                update(number, max(number, scenario.cartons))

            serve(
                service,
                show,
                lambda address: print(f"The operator's page: {address}/#token={state.token()}", file=sys.stderr),
            )
        result = line.result(state.folder)
    if taught := [name for name in service.snapshot.plan.products if name not in products]:
        print(f"You taught {', '.join(taught)}. The simulator still counts those as strangers.", file=sys.stderr)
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
    station: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="With --serve: use free ports, and write DIR/station.toml for them."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run a scenario in virtual time, and score where the cartons land."""
    from sorter.devices.video import video_writer
    from sorter.files import SHIPPED_MODEL
    from sorter.harness.commission import station_for
    from sorter.harness.virtual import VirtualRun
    from sorter.records import Outcome
    from sorter.sim.catalogue import drawn_catalogue, photo_catalogue
    from sorter.sim.line import Line
    from sorter.sim.scenario import load_scenario

    if serve and (video or model or pictures):
        raise BadInputError("--serve runs no station and writes no video. Leave out --model, --video and --pictures.")
    if station and not serve:
        raise BadInputError("--station is for a line that is served. Add --serve.")
    if station and (station / "station.toml").exists():
        raise BadInputError(f"{station} has a station file already, and the ports will be new. Give a new folder.")
    plan = load_scenario(scenario, {"cartons": cartons} if cartons else {})
    catalogue = photo_catalogue(faces) if faces else drawn_catalogue(plan.feed.goods)
    model = model or SHIPPED_MODEL.with_stem(plan.feed.goods)
    recogniser = load_recogniser(model)
    config = station_for(plan, catalogue, recogniser.card.products)
    if config.damage_model:
        recogniser = load_recogniser(model, Path(scenario).parent / config.damage_model)
    line = Line(plan, catalogue, seed)
    if serve:
        _print_result(
            _serve(line, station, lambda devices: station_for(plan, catalogue, recogniser.card.products, devices)),
            as_json,
        )
        return
    run = VirtualRun(line, config, recogniser)
    with ExitStack() as stack:
        write = video and stack.enter_context(video_writer(video, plan.camera.frames_per_s, plan.camera.size_px))
        update = stack.enter_context(progress_bar("Cartons"))

        def on_outcome(outcome: Outcome) -> None:
            if outcome.is_final:
                update(min(len(run.outcomes), plan.cartons), plan.cartons)
                save_evidence(pictures, outcome.item.id, outcome.item.identification)

        run.on_outcome = on_outcome
        result = run.run(on_frame=lambda frame: write and write(frame.image_bgr))
        update(plan.cartons, plan.cartons)  # cartons that touch may share a record
    _print_result(result, as_json)


def _serve(line: Line, folder: Path | None, settings_for: Callable[[dict[str, Any]], StationConfig]) -> Result:
    from sorter.files import replacing
    from sorter.harness.live import devices_of, judge_served, station_toml
    from sorter.harness.result import Result, Truth
    from sorter.sim.score import score
    from sorter.sim.server import LineServer

    server = LineServer(line) if folder else LineServer(line, SERVED_PLC_PORT, SERVED_CAMERA_PORT)
    if folder:
        with replacing(folder / "station.toml") as scratch:
            scratch.write_text(station_toml(settings_for(devices_of(server))), "utf-8")
    print(
        f"PLC on {server.device or f'127.0.0.1:{server.plc_port}'}, camera on sim://127.0.0.1:{server.camera_port}. "
        "The belt starts when a station connects.",
        file=sys.stderr,
    )
    with closing(server):
        while not server.is_finished():
            time.sleep(0.1)
    if folder:
        with server.now():
            return judge_served(Truth.of(line), server.start_s, folder)
    return Result(score(line.cartons), reasons={}, records=0, phantoms=0)  # those are in the station's journal


def _print_result(result: Result, as_json: bool) -> None:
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
        if result.phantoms:
            print(f"Records where there was no carton: {result.phantoms}")
        for fault, detail in result.faults_raised.items():
            print(f"Fault {fault}{': ' * bool(detail)}{detail}")
        if result.audit and result.audit.faults:
            print("The journal against what happened:")
            for key, value in vars(result.audit).items():
                print(f"  {key.replace('_', ' '):28}{value:>6}")
    if score.misrouted:
        raise typer.Exit(1)
