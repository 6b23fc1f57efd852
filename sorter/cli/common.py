"""Options and output that the commands share. Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sorter.vision.recognise import Recogniser

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, and nothing else, on standard output.")]
ModelFile = Annotated[Path | None, typer.Option("--model", help="A model file, in place of the shipped one.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Where the random numbers start.")]


def print_json(record: Mapping[str, object]) -> None:
    print(json.dumps(record, ensure_ascii=False), flush=True)


def load_recogniser(path: Path | None) -> "Recogniser":
    import cv2

    from sorter.files import SHIPPED_MODEL
    from sorter.vision.model import read_model
    from sorter.vision.recognise import Recogniser

    cv2.setNumThreads(1)  # the pictures are small, and a pool's threads would spin
    return Recogniser(read_model(path or SHIPPED_MODEL))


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
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how many are done."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=total)
        tenths_told = 0

        def update(done: int) -> None:
            nonlocal tenths_told
            bar.update(task, completed=done)
            if not console.is_terminal and min(10, 10 * done // total) > tenths_told:  # a log cannot show a bar
                tenths_told = 10 * done // total
                print(f"{title}: {done} of {total}", file=sys.stderr, flush=True)

        yield update
