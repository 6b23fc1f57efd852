"""`sorter calibrate`: each step alone and without prompts, or all of them as a guide."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sorter.cli.common import AsJson, StationFile, corners, numbers, print_findings
from sorter.cli.simulate import SERVED_PLC_PORT
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.calibration.finding import Measurement
    from sorter.config.station import StationConfig

app = typer.Typer(rich_markup_mode=None)
BUILT_ON = {"belt": "motion, then gates", "motion": "gates"}
Seconds = Annotated[float, typer.Option(min=1, max=3600, help="How long to wait for the belt.")]
Millimetres = Annotated[float | None, typer.Option(min=0, max=100_000)]
Milliseconds = Annotated[int | None, typer.Option(min=0, max=10_000)]


class Confirmation(StrEnum):
    EYES = "eyes"
    ENTER = "enter"
    PAUSE = "pause"


@app.callback(invoke_without_command=True)
def calibrate(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The station file, or its folder.")] = None,
) -> None:
    """Measure the line and fill in the station file. With no step named, it guides you through all."""
    if context.invoked_subcommand is None:
        from sorter.cli.guide import guide

        if config is None:
            raise BadInputError("Give the station file with -c. `sorter init DIR` writes one.")
        guide(config)
    elif config:
        raise BadInputError(f"Put -c after the step: sorter calibrate {context.invoked_subcommand} -c {config}")


@app.command()
def cameras() -> None:
    """List the USB and GigE Vision cameras. It asks on every network."""
    from sorter.calibration.camera import list_cameras

    found = list_cameras()
    print("\n".join(f"{source:32}{name}" for source, name in found) or "None found. A network stream is never listed.")


@app.command()
def camera(
    config: StationFile,
    source: Annotated[str | None, typer.Option(help="As camera.source.")] = None,
    exposure_ms: float | None = None,
    gain_db: float | None = None,
    frames_per_s: float | None = None,
    as_json: AsJson = False,
) -> None:
    """Set the camera, and check focus, exposure, glare and white balance."""
    from sorter.calibration.camera import judge_picture

    if source and "://" not in source:
        source = str(Path(source).absolute())
    given = _given(source=source, exposure_ms=exposure_ms, gain_db=gain_db, frames_per_s=frames_per_s)
    _step("camera", config, {"camera": given}, judge_picture, as_json)


@app.command()
def plc(
    config: StationFile,
    link: Annotated[str | None, typer.Option(help="tcp, rtu or rtu-over-tcp.")] = None,
    host: str | None = None,
    port: int | None = None,
    device: Annotated[str | None, typer.Option(help="A serial port, such as /dev/ttyUSB0.")] = None,
    baud: int | None = None,
    parity: str | None = None,
    unit_id: int | None = None,
    base_address: int | None = None,
    as_json: AsJson = False,
) -> None:
    """Set the PLC's link, and find its word order and scan time."""
    from sorter.calibration.plc import measure_link

    if host and host.count(":") == 1:
        raise BadInputError(f"--host is {host}. Give the port apart, with --port.")
    if host and host != "127.0.0.1" and _port_in(config) == SERVED_PLC_PORT:
        port = port or 502  # the file still has the simulator's
    given = _given(link=link or (device and "rtu"), host=host, port=port, device=device, baud=baud)
    given |= _given(parity=parity, unit_id=unit_id, base_address=base_address)
    _step("plc", config, {"plc": given}, measure_link, as_json)


@app.command()
def target(output: Annotated[Path, typer.Option("--output", "-o")] = Path("target.pdf")) -> None:
    """Write the printable target, an A3 PDF."""
    from sorter.calibration.target import target_pdf
    from sorter.files import replacing

    if output.suffix.lower() != ".pdf":
        raise BadInputError(f"The target {output} is a PDF. End its name with .pdf.")
    with replacing(output) as scratch:
        scratch.write_bytes(target_pdf())
    print(f"Wrote {output}. Print it on A3 at 100%. On other paper, measure a square, and give it as --square-mm.")


@app.command()
def belt(
    config: StationFile,
    camera_height_mm: Annotated[float, typer.Option(min=100, max=20_000, help="From the belt to the lens, by tape.")],
    tallest_carton_mm: Annotated[float, typer.Option(min=0, max=10_000)],
    square_mm: Annotated[float, typer.Option(min=5, max=500, help="The side of the target's squares.")] = 54,
    passes: Annotated[int, typer.Option(min=1, max=9, help="How often the target rides through.")] = 1,
    belt_corners: Annotated[
        str | None, typer.Option("--corners", help="With no target: eight numbers, as for `replay --belt`.")
    ] = None,
    width_mm: Annotated[
        float | None, typer.Option(min=20, help="The belt's width. With the target it is found.")
    ] = None,
    seconds: Seconds = 120,
    as_json: AsJson = False,
) -> None:
    """Find the belt, its scale and the lens, from the target riding through or from four corners."""
    from sorter.calibration.belt import from_corners, from_target

    def measure(settings: "StationConfig") -> "Measurement":
        if belt_corners is None:
            _tell("Lay the target flat on the belt, and let it ride through.")
            return from_target(settings, camera_height_mm, square_mm, width_mm, passes, seconds)
        if width_mm is None:
            raise BadInputError("--corners needs the belt's width. Give --width-mm.")
        return from_corners(settings, camera_height_mm, corners("--corners", belt_corners), width_mm)

    given = {"camera_height_mm": camera_height_mm, "tallest_carton_mm": tallest_carton_mm}
    _step("belt", config, {"belt": given}, measure, as_json)


@app.command()
def motion(
    config: StationFile,
    carton_height_mm: Annotated[
        float | None, typer.Option(min=0, help="For a belt with no grain: go by a carton this tall.")
    ] = None,
    top_speed_mm_s: Annotated[float | None, typer.Option(help="The line's top speed, for `sorter check`.")] = None,
    seconds: Seconds = 60,
    as_json: AsJson = False,
) -> None:
    """Measure the direction, the encoder's counts for each mm, and the camera's delay."""
    from sorter.calibration.motion import measure_motion

    def measure(settings: "StationConfig") -> "Measurement":
        _tell("Run the belt for two lengths of the view, with a carton on it, and then stop it.")
        return measure_motion(settings, carton_height_mm, seconds)

    _step("motion", config, {"belt": _given(top_speed_mm_s=top_speed_mm_s)}, measure, as_json)


@app.command()
def gates(
    config: StationFile,
    lanes: Annotated[int, typer.Option(min=1, max=32, help="How many there are. Lane 1 is nearest the camera.")],
    by: Annotated[Confirmation, typer.Option(help="What says that the carton is at a gate.")] = Confirmation.ENTER,
    pause_s: Annotated[float, typer.Option(min=0.3, max=60, help="How long the belt stands, with --by pause.")] = 5,
    distances_mm: Annotated[str | None, typer.Option(help="By tape instead, from under the lens: 1500,2500.")] = None,
    length_mm: Millimetres = None,
    stroke_ms: Milliseconds = None,
    return_ms: Milliseconds = None,
    seconds: Seconds = 120,
    as_json: AsJson = False,
) -> None:
    """Measure each gate's distance, with one carton on an empty belt."""
    from sorter.calibration.finding import Finding, Measurement
    from sorter.calibration.gates import by_eyes, by_hand, by_pauses, measure_gates

    def confirm(lane: int) -> None:
        _tell(f"Jog its front edge to the middle of the gate of lane {lane}, and press Enter.")
        if not sys.stdin.readline():
            raise BadInputError("The input has ended. Without a keyboard, use --by pause or --by eyes.")

    def measure(settings: "StationConfig") -> "Measurement":
        if distances_mm:
            example = ",".join(str(500 + 1000 * lane) for lane in range(1, lanes + 1))
            found_mm = dict(enumerate(numbers("--distances-mm", distances_mm, example), 1))
            if list(found_mm.values()) != sorted(found_mm.values()):
                raise BadInputError("Lane 1 is nearest the camera. Give --distances-mm in rising order.")
            measurement = Measurement({}, [Finding("gates", "ok", "Their distances are taken as given.")])
        elif not settings.has_encoder:
            raise BadInputError("This station has no encoder to measure with. Give --distances-mm.")
        else:
            _tell("Let the belt run empty for two lengths of the view. Then put one carton on, square to the belt.")
            ways = {"eyes": by_eyes(seconds), "enter": by_hand(confirm), "pause": by_pauses(pause_s, seconds, _tell)}
            found_mm, measurement = measure_gates(settings, range(1, lanes + 1), ways[by], seconds, _tell)
        old = {gate.lane: gate.model_dump() for gate in settings.gates}
        given = _given(length_mm=length_mm, stroke_ms=stroke_ms, return_ms=return_ms)
        new = [
            old.get(lane, settings.gates[0].model_dump()) | given | {"lane": lane, "from_camera_mm": found_mm[lane]}
            for lane in sorted(found_mm)
        ]
        measurement.changes["gates"] = dict(enumerate(new)) | dict.fromkeys(range(len(old) - 1, lanes - 1, -1))
        if homeless := [product for product, lane in settings.routes.items() if lane > lanes]:
            measurement.changes["routes"] = dict.fromkeys(homeless)
            measurement.findings.append(
                Finding("routes", "warn", f"These have lost their lanes: {', '.join(homeless)}.")
            )
        return measurement

    _step("gates", config, {}, measure, as_json)


@app.command()
def fire(
    config: StationFile,
    lane: Annotated[int | None, typer.Option(help="Only this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Test-fire the gates. They move! It needs the PLC's maintenance key."""
    from sorter.calibration.plc import fire_gates

    with _station(config, {}) as (_, settings):
        if not (chosen := [gate for gate in settings.gates if lane in (None, gate.lane)]):
            raise BadInputError(f"Lane {lane} has no gate in the station file.")
        print_findings(fire_gates(settings, chosen, _tell), as_json)


def _given(**options: object) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def _port_in(config: Path) -> int:
    from sorter.config.station import load_station, station_file

    return load_station(station_file(config)).plc.port


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def _station(config: Path, given: dict[str, Any]) -> "Iterator[tuple[Path, StationConfig]]":
    """A station that sorts by settings that are being changed would misroute, so it must not be running."""
    from sorter.config.station import load_station, station_file, station_from
    from sorter.config.toml import overlaid, read_toml
    from sorter.journal.state import State

    path = station_file(config)
    load_station(path)
    settings = station_from(overlaid(read_toml(path), given), path, "What was given")
    with State(path).locked():
        yield path, settings


def _step(
    name: str, config: Path, given: dict[str, Any], measure: "Callable[[StationConfig], Measurement]", as_json: bool
) -> None:
    """The file changes only if nothing has failed."""
    from sorter.config.edit import edit_station
    from sorter.config.toml import overlaid
    from sorter.files import write_picture

    with _station(config, given) as (path, settings):
        measurement = measure(settings)
        if measurement.picture_bgr is not None:
            write_picture(picture := path.parent / "calibration" / f"{name}.jpg", measurement.picture_bgr)
            _tell(f"Look at {picture}.")
        changes = overlaid(given, measurement.changes)
        if any(changes.values()) and all(finding.level != "fail" for finding in measurement.findings):
            edit_station(path, changes)
            _tell(f"Changed {path}. The one before is in {path.parent / 'backups'}.")
        print_findings(measurement.findings, as_json)
        if later := BUILT_ON.get(name):
            _tell(f"What is measured from this must be calibrated next, or again: {later}.")
