"""`sorter calibrate`: each step alone and without prompts, or all of them as a guide."""

import sys
from collections.abc import Callable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sorter.cli.common import AsJson, StationFile, corners, numbers, print_findings
from sorter.cli.simulate import SERVED_PLC_PORT
from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.calibration.finding import Measurement
    from sorter.config.station import Mark, StationConfig

app = typer.Typer(rich_markup_mode=None)
Seconds = Annotated[float, typer.Option(min=1, max=3600, help="How long to wait for the belt.")]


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
    scan_ms: Annotated[float | None, typer.Option(help="Of an I/O module: the time to switch a coil.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set the PLC's link, and find its word order and scan time."""
    from sorter.calibration.plc import measure_link

    if host and host.count(":") == 1:
        raise BadInputError(f"--host is {host}. Give the port apart, with --port.")
    if host and host != "127.0.0.1" and _loaded(config).plc.port == SERVED_PLC_PORT:
        port = port or 502  # the file still has the simulator's
    given = _given(link=link or (device and "rtu"), host=host, port=port, device=device, baud=baud)
    given |= _given(parity=parity, unit_id=unit_id, base_address=base_address, scan_ms=scan_ms)
    _step("plc", config, {"plc": given}, measure_link, as_json, ["plc.scan_ms"] if scan_ms else [])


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

    def measure(settings: StationConfig) -> Measurement:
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
    delay_ms: Annotated[
        float | None, typer.Option(min=0, max=5000, help="The camera's delay, where it cannot be measured.")
    ] = None,
    seconds: Seconds = 60,
    as_json: AsJson = False,
) -> None:
    """Measure the direction, the encoder's counts for each mm, and the camera's delay."""
    from sorter.calibration.marks import require
    from sorter.calibration.motion import measure_motion
    from sorter.config.devices import LEAST_DELAY_MS

    def measure(settings: StationConfig) -> Measurement:
        require(settings, "belt")
        _tell("Run the belt for two lengths of the view, with a carton on it, and then stop it.")
        return measure_motion(settings, carton_height_mm, seconds)

    delay = {} if delay_ms is None else {"delay_ms": max(delay_ms, LEAST_DELAY_MS)}
    given = {"belt": _given(top_speed_mm_s=top_speed_mm_s), "camera": delay}
    _step("motion", config, given, measure, as_json, ["camera.delay_ms"] if delay else [])


@app.command()
def gates(
    config: StationFile,
    lanes: Annotated[int, typer.Option(min=1, max=32, help="How many there are. Lane 1 is nearest the camera.")],
    by: Annotated[Confirmation, typer.Option(help="What says that the carton is at a gate.")] = Confirmation.ENTER,
    pause_s: Annotated[float, typer.Option(min=0.3, max=60, help="How long the belt stands, with --by pause.")] = 5,
    distances_mm: Annotated[str | None, typer.Option(help="By tape instead, from under the lens: 1500,2500.")] = None,
    length_mm: Annotated[
        float | None, typer.Option(min=0, max=10_000, help="How much belt a gate covers. Needed the first time.")
    ] = None,
    stroke_ms: Annotated[
        int | None, typer.Option(min=0, max=10_000, help="The time to move out. Needed the first time.")
    ] = None,
    return_ms: Annotated[
        int | None, typer.Option(min=0, max=10_000, help="The time to come home. Needed the first time.")
    ] = None,
    end_eye_mm: Annotated[
        float | None, typer.Option(min=1, max=500_000, help="By tape: to the photo-eye at the end of the belt.")
    ] = None,
    allow_unverified: Annotated[
        bool | None, typer.Option(help="Sort with no sensor that shows where the cartons go.", show_default=False)
    ] = None,
    seconds: Seconds = 120,
    as_json: AsJson = False,
) -> None:
    """Measure the distance to each gate and to the end eye, with one carton on an empty belt."""
    from sorter.calibration.finding import Finding
    from sorter.calibration.gates import by_eyes, by_hand, by_pauses, gate_entries, measure_gates, taped_gates

    def confirm(lane: int) -> None:
        _tell(f"Jog its front edge to the middle of the gate of lane {lane}, and press Enter.")
        if not sys.stdin.readline():
            raise BadInputError("The input has ended. Without a keyboard, use --by pause or --by eyes.")

    def measure(settings: StationConfig) -> Measurement:
        entries = gate_entries(settings, lanes, _given(length_mm=length_mm, stroke_ms=stroke_ms, return_ms=return_ms))
        if distances_mm:
            example = ",".join(str(500 + 1000 * lane) for lane in range(1, lanes + 1))
            measurement = taped_gates(entries, numbers("--distances-mm", distances_mm, example))
        else:
            ways = {"eyes": by_eyes(seconds), "enter": by_hand(confirm), "pause": by_pauses(pause_s, seconds, _tell)}
            measurement = measure_gates(settings, entries, ways[by], end_eye_mm, seconds, _tell)
        if end_eye_mm:  # it can be checked only against the new gates
            measurement.changes["belt"] = {"end_eye_mm": end_eye_mm}
        measurement.changes["gates"] |= dict.fromkeys(range(len(settings.gates) - 1, lanes - 1, -1))
        if homeless := [product for product, lane in settings.routes.items() if lane > lanes]:
            measurement.changes["routes"] = dict.fromkeys(homeless)
            measurement.findings.append(
                Finding("routes", "warn", f"These have lost their lanes: {', '.join(homeless)}.")
            )
        return measurement

    if allow_unverified is None and "allow_unverified" in _loaded(config).unmeasured:
        allow_unverified = False  # it was the simulator's choice
    told: list[Mark] = ["allow_unverified", "belt.end_eye_mm"] if end_eye_mm else ["allow_unverified"]
    _step("gates", config, _given(allow_unverified=allow_unverified), measure, as_json, told)


@app.command()
def fire(
    config: StationFile,
    lane: Annotated[int | None, typer.Option(help="Only this one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Test-fire the gates, and time those with home switches. They move! It needs the PLC's maintenance key."""
    from sorter.calibration.fire import fire_gates

    def measure(settings: StationConfig) -> Measurement:
        if not (chosen := [gate for gate in settings.gates if lane in (None, gate.lane)]):
            raise BadInputError(f"Lane {lane} has no gate in the station file.")
        return fire_gates(settings, chosen, _tell)

    _step("fire", config, {}, measure, as_json)


def _given(**options: object) -> dict[str, object]:
    return {key: value for key, value in options.items() if value is not None}


def _loaded(config: Path) -> StationConfig:
    from sorter.config.station import load_station, station_file

    return load_station(station_file(config))


def _tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _step(
    name: str,
    config: Path,
    given: dict[str, Any],
    measure: Callable[[StationConfig], Measurement],
    as_json: bool,
    told: Sequence[Mark] = (),
) -> None:
    """The file changes only if nothing has failed. `told` names the true values among those given.

    A station that sorts by settings that are being changed would misroute, so it must not be running.
    """
    from sorter.calibration.marks import marks_after, remedy_for, unknown_settings
    from sorter.config.edit import edit_station, edited_station
    from sorter.config.station import station_file, upgrade_for
    from sorter.config.toml import overlaid, read_toml
    from sorter.files import write_picture
    from sorter.journal.state import State

    path, before = station_file(config), _loaded(config)
    upgrade = upgrade_for(read_toml(path), path)
    unmeasured = [mark for mark in before.unmeasured if mark not in told]
    settings = edited_station(path, overlaid(upgrade, given) | {"unmeasured": unmeasured})
    with State(path).locked():
        measurement = measure(settings)
        if measurement.picture_bgr is not None:
            write_picture(picture := path.parent / "calibration" / f"{name}.jpg", measurement.picture_bgr)
            _tell(f"Look at {picture}.")
        changes, after = overlaid(given, measurement.changes), before
        if any(changes.values()) and all(finding.level != "fail" for finding in measurement.findings):
            changes = overlaid(upgrade, changes)
            marks = marks_after(before, edited_station(path, changes), [*told, *measurement.known])
            after = edit_station(path, changes | {"unmeasured": marks})
            _tell(f"Changed {path}. The one before is in {path.parent / 'backups'}.")
    print_findings(measurement.findings, as_json)
    if unknown := unknown_settings(after):
        _tell(f"Still to be measured: {', '.join(unknown)}. {remedy_for(unknown)}")
