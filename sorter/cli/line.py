"""Commands for a real line: init, check, run."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sorter.cli.common import AsJson, ModelFile, StationFile, print_findings, print_json, start_logging
from sorter.errors import BadInputError, SorterError

if TYPE_CHECKING:
    from sorter.journal.writer import Record
    from sorter.service.running import Service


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
    print(f"Wrote {path}. It describes the simulated line of `sorter simulate standard --serve`.")
    print(f"On a real line no gate fires on those values. Measure yours with: sorter calibrate -c {folder}")


def check(
    config: StationFile,
    seconds: Annotated[
        float, typer.Option(min=1, max=600, help="How long to watch the line. Stop and start the belt meanwhile.")
    ] = 2,
    as_json: AsJson = False,
) -> None:
    """Try the station file, the camera and the PLC, and work out whether the line can be sorted. No gate moves."""
    from itertools import chain

    from sorter.calibration.check import check_station, stored_drifts
    from sorter.calibration.finding import Finding
    from sorter.config.station import load_station, station_file
    from sorter.devices.camera import open_camera
    from sorter.journal.state import State
    from sorter.service.loading import load_plan

    state = State(station_file(config))
    settings = load_station(state.station_file)
    plan = load_plan(settings)
    card = plan.recogniser.card
    products = card.products
    open_camera(settings.camera)
    unrouted = [product for product in products if product not in settings.routes]
    text = f"{len(settings.gates)} gates and {len(products)} products."
    text += f" No lane: {', '.join(unrouted)}." * bool(unrouted) + " Strangers will go to lanes." * (
        not card.can_refuse
    )
    first = Finding("station file", "warn" if unrouted or not card.can_refuse else "ok", text)
    with state.locked():
        findings = check_station(settings, plan, state.landmarks(settings), stored_drifts(state.folder), seconds)
        print_findings(chain([first], findings), as_json)


def run(config: StationFile, model: ModelFile = None, as_json: AsJson = False) -> None:
    """Run the station and its page, until Ctrl-C or SIGTERM. SIGHUP reloads routes and model."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    import structlog

    from sorter.config.station import load_station, station_file
    from sorter.journal.state import State
    from sorter.service.running import Service

    state = State(station_file(config))
    settings = load_station(state.station_file)
    start_logging()
    log = structlog.get_logger()

    def report(record_id: int, written: Record) -> None:
        record = {"id": record_id} | written.item.identification.as_json()
        record |= {"lane": written.lane, "reason": written.reason}
        record |= {"verified": written.verified, "check_lanes": written.check_lanes or None}
        if as_json:
            print_json(record)
        elif sys.stderr.isatty():  # elsewhere the journal has them, and a log would grow without end
            log.info("carton", **{key: str(value) for key, value in record.items() if value is not None})

    with state.locked():
        service = Service(state, settings, model)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: service.stop())
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=service.reload_or_warn, daemon=True).start())
        exit_code = 0
        try:
            serve(service, report, lambda address: log.info("page", address=address))
        except SorterError as error:
            print(f"Error: {error}", file=sys.stderr)
            exit_code = error.exit_code
        log.info("stopped")
    sys.stdout.flush()
    os._exit(exit_code)  # a camera's thread may be deep in a library, where Python's own exit would abort or wait


def serve(service: Service, on_record: Callable[[int, Record], object], on_address: Callable[[str], object]) -> None:
    """Runs the service with its page, and with its MQTT events if it has any."""
    from sorter.service.running import DISK_TIMEOUT_S
    from sorter.web.server import serving

    with serving(service) as address:
        on_address(address)
        if service.config.mqtt:
            from sorter.service.events import Publisher

            publisher = Publisher(service.config.mqtt, service.journal_writer.keeper, service.warnings)
            service.workers.start("events", publisher.publish, DISK_TIMEOUT_S)
        service.run(on_record)
