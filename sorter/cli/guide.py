"""Leads through the calibration steps with questions. Each answer becomes an option of a step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from sorter.calibration.marks import unknown_settings
from sorter.cli import calibrate, line
from sorter.config.station import load_station, station_file
from sorter.errors import SorterError


def guide(config: Path) -> None:
    load_station(station_file(config))
    steps: dict[str, Callable[[Path], None]] = {
        "Camera": _camera,
        "PLC": _plc,
        "Belt": _belt,
        "Motion": _motion,
        "Gates": _gates,
        "Test-fire (the gates move; turn the maintenance key on, and off again afterwards)": calibrate.fire,
        "Check": line.check,
    }
    for number, (title, step) in enumerate(steps.items(), 1):
        question = f"\n{number} of {len(steps)}. {title}: do it now?"
        while typer.confirm(question, default=step is not calibrate.fire):
            try:
                step(config)
                break
            except SorterError as error:
                typer.echo(f"Error: {error}", err=True)
            except typer.Exit:
                pass  # its findings have said why
            question = "Try again?"
    if unknown := unknown_settings(load_station(station_file(config))):
        typer.echo(f"\nNot yet measured: {', '.join(unknown)}. No gate of a real line fires until then.")
        return
    typer.echo(f"\nNow start the station with `sorter run -c {config}`, and teach it with `sorter teach -c {config}`.")


def _number(question: str, default: float | None = None) -> float:
    while not 0 < (answer := typer.prompt(question, default, type=float)) < 100_000:
        typer.echo("Give a number above 0.")
    return float(answer)


def _camera(config: Path) -> None:
    if typer.confirm("Look for cameras on USB and on this PC's networks?", default=False):
        calibrate.cameras()
    source = typer.prompt("The camera's source (Enter keeps it)", "", show_default=False)
    calibrate.camera(config, source.strip() or None, exposure_ms=_number("Its exposure in ms", 1))


def _plc(config: Path) -> None:
    place = typer.prompt(
        "The PLC's address, such as 192.168.1.10 or /dev/ttyUSB0 (Enter keeps it)", "", show_default=False
    ).strip()
    is_module = load_station(station_file(config)).relay is not None
    scan_ms = _number("How long does the module take to switch a coil, in ms") if is_module else None
    if place.startswith("/"):
        baud, parity = typer.prompt("Baud", 19200), typer.prompt("Parity", "even")
        calibrate.plc(config, device=place, baud=baud, parity=parity, scan_ms=scan_ms)
    elif place:
        calibrate.plc(config, "tcp", place, typer.prompt("Port", 502), scan_ms=scan_ms)
    else:
        calibrate.plc(config, scan_ms=scan_ms)


def _belt(config: Path) -> None:
    heights_mm = _number("From the belt to the lens, in mm"), _number("The tallest carton, in mm")
    if typer.confirm("Have you printed the target (`sorter calibrate target`)?", default=True):
        calibrate.belt(config, *heights_mm, square_mm=_number("The side of its squares, in mm", 54))
    else:
        corners = typer.prompt(
            "The belt's corners in calibration/camera.jpg, as x,y,x,y,x,y,x,y, first the two where cartons enter"
        )
        calibrate.belt(config, *heights_mm, belt_corners=corners, width_mm=_number("The belt's width, in mm"))


def _motion(config: Path) -> None:
    top_mm_s = _number("The line's top speed in mm/s")
    has_encoder = load_station(station_file(config)).has_encoder
    delay_ms = None if has_encoder else _number("With no encoder, the camera's delay cannot be measured. Give it in ms")
    calibrate.motion(config, top_speed_mm_s=top_mm_s, delay_ms=delay_ms)


def _gates(config: Path) -> None:
    """No length or time has a default: Enter must not make one up."""
    lanes = min(32, max(1, round(_number("How many gates are there"))))
    options: dict[str, Any] = {
        "length_mm": _number("How much belt does one cover, in mm"),
        "stroke_ms": round(_number("How long does it take to move out, in ms")),
        "return_ms": round(_number("How long does it take to come home, in ms")),
    }
    has_eyes = typer.confirm("Has each a photo-eye before it?", default=None)
    has_end_eye = typer.confirm("Is there a photo-eye at the end of the belt?", default=None)
    options["allow_unverified"] = not (has_eyes or has_end_eye) and typer.confirm(
        "With no sensor, a stuck gate misroutes cartons, and nobody is told. Sort without any?", default=False
    )
    if not load_station(station_file(config)).has_encoder:
        by_tape = "By tape, from under the lens to"
        options["distances_mm"] = typer.prompt(f"{by_tape} each gate's middle, in mm, with commas between")
        options["end_eye_mm"] = _number(f"{by_tape} the end eye, in mm") if has_end_eye else None
    calibrate.gates(config, lanes, calibrate.Confirmation.EYES if has_eyes else calibrate.Confirmation.ENTER, **options)
