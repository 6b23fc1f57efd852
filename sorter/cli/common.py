"""Options and output that the commands share. Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.errors import BadInputError

if TYPE_CHECKING:
    from sorter.calibration.finding import Finding
    from sorter.config.station import Point
    from sorter.identify.recognise import Recogniser
    from sorter.records import Identification

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, and nothing else, on standard output.")]
StationFile = Annotated[Path, typer.Option("--config", "-c", help="The station file, or its folder.")]
ModelFile = Annotated[Path | None, typer.Option("--model", help="A model file, in place of the shipped one.")]
Pictures = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Save a picture of each reject, marked where it differs.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Where the random numbers start.")]


def print_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record, ensure_ascii=False), flush=True)


def print_findings(findings: Iterable[Finding], as_json: bool) -> None:
    """Each as it comes. Any that has failed makes the exit code 1."""
    has_failed = False
    for finding in findings:
        has_failed |= finding.level == "fail"
        if as_json:
            print_json({"name": finding.name, "level": finding.level, "text": finding.text} | finding.values)
        else:
            print(
                f"{finding.level.upper() if finding.level != 'ok' else 'ok':5}{finding.name:16}{finding.text}",
                flush=True,
            )
    if has_failed:
        raise typer.Exit(1)


def print_table(rows: list[dict[str, object]], numeric: int) -> None:
    """The last `numeric` columns stand to the right. Chinese letters count as two cells."""
    from rich.cells import cell_len

    lines = [list(rows[0]), *(["-" if value is None else str(value) for value in row.values()] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in lines:
        padded = [(cell, " " * (width - cell_len(cell))) for cell, width in zip(line, widths, strict=True)]
        print(
            "  ".join([cell + gap for cell, gap in padded[:-numeric]] + [gap + cell for cell, gap in padded[-numeric:]])
        )


def load_recogniser(path: Path | None, damage_model: Path | None = None) -> Recogniser:
    from sorter.service import loading

    return loading.load_recogniser(path, damage_model)


def start_logging(level: str = "info") -> None:
    """Logs are for people on a terminal, and JSON Lines anywhere else."""
    import structlog

    for_people = structlog.dev.ConsoleRenderer(sort_keys=False, pad_event_to=0)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            for_people if sys.stderr.isatty() else structlog.processors.JSONRenderer(ensure_ascii=False),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: structlog.PrintLogger(sys.stderr),  # looked up late: a progress bar replaces it
    )


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes how many are done, and of how many."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)
    task, quarters_told = bar.add_task(title, total=None), 0

    def update(done: int, total: int) -> None:
        nonlocal quarters_told
        bar.update(task, completed=done, total=total)
        if bar.disable and min(4, 4 * done // total) > quarters_told:  # a log cannot show a bar
            quarters_told = 4 * done // total
            print(f"{title}: {done} of {total}", file=sys.stderr, flush=True)

    with bar:
        yield update


@contextmanager
def progress_lines() -> Iterator[Callable[[int, int], None]]:
    """As `progress_bar`, for a program to read: a JSON line on standard output for each whole percent."""
    percent_told = 0

    def update(done: int, total: int) -> None:
        nonlocal percent_told
        if (percent := 100 * done // total) > percent_told:
            percent_told = percent
            print_json({"progress": done / total})

    yield update


def save_evidence(folder: Path | None, name: object, identification: Identification) -> None:
    """Writes a rejected carton's picture, if a folder was asked for."""
    from sorter.files import write_picture
    from sorter.identify.evidence import draw_evidence

    if folder and identification.reason and identification.evidence:
        write_picture(folder / f"{name}-{identification.reason}.jpg", draw_evidence(identification.evidence))


def numbers(option: str, text: str, example: str) -> list[float]:
    """An option's numbers, as many as the example has."""
    count = example.count(",") + 1
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if len(values) != count or not all(abs(value) < 1e5 for value in values):
        raise BadInputError(f"{option} is {text}. Give {count} numbers with commas between them, like {example}.")
    return values


def corners(option: str, text: str) -> list[Point]:
    from sorter.config.station import check_corners

    values = numbers(option, text, "0,0,0,479,639,479,639,0")
    try:
        return check_corners(list(zip(values[::2], values[1::2], strict=True)))
    except ValueError as error:
        raise BadInputError(f"{option}: {error}") from error
