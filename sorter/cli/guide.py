"""Leads through the calibration steps with questions. Each answer becomes an option of a step."""

from collections.abc import Callable
from pathlib import Path

import typer

from sorter.cli import calibrate, line
from sorter.errors import SorterError


def guide(config: Path) -> None:
    from sorter.config.station import load_station, station_file

    load_station(station_file(config))
    steps: dict[str, Callable[[Path], None]] = {
        "Camera": _camera,
        "PLC": _plc,
        "Belt": _belt,
        "Motion": lambda path: calibrate.motion(path, top_speed_mm_s=_number("The line's top speed in mm/s")),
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
    if place.startswith("/"):
        calibrate.plc(config, device=place, baud=typer.prompt("Baud", 19200), parity=typer.prompt("Parity", "even"))
    elif place:
        calibrate.plc(config, "tcp", place, typer.prompt("Port", 502))
    else:
        calibrate.plc(config)


def _belt(config: Path) -> None:
    heights_mm = _number("From the belt to the lens, in mm"), _number("The tallest carton, in mm")
    if typer.confirm("Have you printed the target (`sorter calibrate target`)?", default=True):
        calibrate.belt(config, *heights_mm, square_mm=_number("The side of its squares, in mm", 54))
    else:
        corners = typer.prompt(
            "The belt's corners in calibration/camera.jpg, as x,y,x,y,x,y,x,y, first the two where cartons enter"
        )
        calibrate.belt(config, *heights_mm, belt_corners=corners, width_mm=_number("The belt's width, in mm"))


def _gates(config: Path) -> None:
    lanes, length_mm = round(_number("How many gates are there")), _number("How much belt does one cover, in mm", 100)
    stroke_ms, return_ms = (
        round(_number(f"How long does it take to {move}, in ms", 60)) for move in ("move out", "come home")
    )
    has_eyes = typer.confirm("Has each a photo-eye?", default=False)
    by = calibrate.Confirmation.EYES if has_eyes else calibrate.Confirmation.ENTER
    calibrate.gates(config, min(32, max(1, lanes)), by, length_mm=length_mm, stroke_ms=stroke_ms, return_ms=return_ms)
