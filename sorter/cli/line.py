"""Commands for a real line: init, run."""

import signal
import time
from pathlib import Path
from typing import Annotated

import typer

from sorter.cli.common import AsJson, ModelFile, Pictures, load_recogniser, print_json, save_evidence, start_logging
from sorter.errors import BadInputError


def init(
    folder: Annotated[Path, typer.Argument(help="The station's folder. It is made if need be.")],
) -> None:
    """Write a commented station file, FOLDER/station.toml."""
    from sorter.files import ASSETS, replacing

    path = folder / "station.toml"
    if path.exists():
        raise BadInputError(f"{path} is there already, and was left as it is. Give another folder.")
    with replacing(path) as scratch:
        scratch.write_bytes((ASSETS / "calibration" / "station.toml").read_bytes())
    print(f"Wrote {path}. It describes the simulated line of `sorter simulate standard --serve`; edit it for yours.")


def run(
    config: Annotated[Path, typer.Option("--config", "-c", help="The station file, or its folder.")],
    model: ModelFile = None,
    pictures: Pictures = None,
    as_json: AsJson = False,
) -> None:
    """Run the station, until Ctrl-C or SIGTERM."""
    import structlog

    from sorter.config.station import load_station
    from sorter.records import Outcome
    from sorter.service import Service

    settings = load_station(config / "station.toml" if config.is_dir() else config)
    service = Service(settings, load_recogniser(model or settings.model, settings.damage_model))
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: service.stop())
    start_logging()
    log = structlog.get_logger()

    def report(outcome: Outcome) -> None:
        log.info("carton", **outcome.as_json())
        if as_json:
            print_json(outcome.as_json())
        try:
            save_evidence(pictures, f"{time.strftime('%Y%m%d-%H%M%S')}-{outcome.sighting.id}", outcome.sighting.verdict)
        except (BadInputError, OSError) as error:  # a full disk does not stop the sorting
            log.warning("picture not saved", cause=str(error))

    service.run(report)
    log.info("stopped")
