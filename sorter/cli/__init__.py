"""The command line. Each command imports what it needs when it runs, which keeps `--help` quick."""

import io
import signal
import sys
from typing import Annotated

import typer

from sorter.cli import calibrate, line, operate, product, recognition, replay, report, simulate, studies, teach, train
from sorter.errors import SorterError

app = typer.Typer(
    help="Sorts cartons on a conveyor: a camera names each one, and a PLC fires the gate to its lane.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    simulate.demo,
    simulate.simulate,
    replay.replay,
    recognition.photos,
    recognition.recipes,
    train.train,
    recognition.classify,
    recognition.evaluate,
    recognition.group,
    studies.study,
    studies.explain,
    line.init,
    line.check,
    line.run,
    operate.page,
    operate.route,
    operate.cleared,
    operate.blackbox,
    report.report,
):
    app.command()(command)
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(teach.app, name="teach")
app.add_typer(product.app, name="product")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"sorter {version('carton-sorter')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the release and exit.")] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # product names print the same under any locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that scratch files are removed
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # and a closed terminal, unless under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app()
    except SorterError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:  # a full disk, or a file that may not be touched
        print(f"Error: {error}. Check the disk's free space and the file's permissions.", file=sys.stderr)
        sys.exit(1)
