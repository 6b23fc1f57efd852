"""Publishes the journal over MQTT. The journal also keeps how far the broker has got, so an outage loses nothing."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

import structlog

from sorter.config.station import MqttConfig
from sorter.errors import DeviceError, SorterError
from sorter.faults import FAULTS, Fault
from sorter.journal.keeper import Keeper
from sorter.journal.salvage import PUBLISHED
from sorter.journal.schema import is_damage
from sorter.journal.totals import lanes_in
from sorter.service.broker import Broker

BATCH, POLL_S, RETRY_S, GRACE_S = 200, 0.2, 1.0, 3.0

log = structlog.get_logger()


class Stream(NamedTuple):
    """The events of one topic."""

    waiting: str  # the query for the rows that the broker has not taken yet
    events: Callable[[sqlite3.Row], Iterable[dict[str, object]]]
    taken: str  # the statement that marks one of those rows


def _fault_events(row: sqlite3.Row) -> Iterator[dict[str, object]]:
    event = {key: row[key] for key in ("id", "fault", "detail", "start_s")} | FAULTS[Fault(row["fault"])]._asdict()
    if row["published"] == 0:
        yield event | {"state": "start", "end_s": None}
    if row["end_s"] is not None:
        yield event | {"state": "end", "end_s": row["end_s"]}


def _recall_events(row: sqlite3.Row) -> Iterator[dict[str, object]]:
    record = {key: row[key] for key in ("id", "time_s", "product", "lane", "reason")}
    yield record | {"check_lanes": lanes_in(row["check_lanes"])}


STREAMS = {
    "carton": Stream(
        f"SELECT * FROM cartons WHERE id > {PUBLISHED} ORDER BY id",
        lambda row: [dict(row)],
        "UPDATE notes SET value = :id WHERE key = 'published'",
    ),
    "recall": Stream(
        "SELECT recalls.id AS recall, cartons.* FROM recalls CROSS JOIN cartons ON cartons.id = record_id ORDER BY 1",
        _recall_events,
        "DELETE FROM recalls WHERE id = :recall",
    ),
    "fault": Stream(
        "SELECT * FROM faults WHERE published < 2 AND (published = 0 OR end_s NOT NULL) ORDER BY id",
        _fault_events,
        "UPDATE faults SET published = 1 + (:end_s NOT NULL) WHERE id = :id",
    ),
}


class Publisher:
    """Each event is delivered at least once, and carries its record's id."""

    def __init__(self, config: MqttConfig, keeper: Keeper, warnings: dict[Fault, str]) -> None:
        self._config, self._keeper, self._warnings = config, keeper, warnings
        self._well_s = time.monotonic()
        self._has_told_version = False

    def publish(self) -> Iterator[None]:
        while True:
            try:
                with closing(Broker.connect(self._config)) as broker:
                    if not (broker.tells_refusals or self._has_told_version):
                        self._has_told_version = True
                        log.warning("old broker", note="MQTT 3.1.1 does not tell if its rules deny the topic.")
                    while True:
                        yield from self._publish_journal(broker)
            except DeviceError as error:
                self._note(str(error))
                time.sleep(RETRY_S)
                yield

    def _publish_journal(self, broker: Broker) -> Iterator[None]:
        """Until another journal takes its place. That one takes over what is still waiting."""
        file_ids = self._keeper.file_ids
        try:
            with closing(self._keeper.connect()) as journal:
                while file_ids == self._keeper.file_ids:
                    self._publish_batch(broker, journal)
                    yield
        except DeviceError:
            raise
        except (sqlite3.Error, OSError, SorterError) as error:
            if is_damage(error):
                self._keeper.damaged_ids = file_ids
            self._note(f"The journal cannot be used: {error}")
            broker.idle(RETRY_S)
            yield

    def _publish_batch(self, broker: Broker, journal: sqlite3.Connection) -> None:
        """A topic that is refused holds up no other."""
        refusal, is_behind = None, False
        for kind, stream in STREAMS.items():
            if rows := journal.execute(f"{stream.waiting} LIMIT {BATCH}").fetchall():
                messages = [json.dumps(event, ensure_ascii=False) for row in rows for event in stream.events(row)]
                if refused := broker.publish(kind, messages):
                    refusal = refusal or refused
                else:
                    is_behind |= len(rows) == BATCH
                    with journal:
                        journal.executemany(stream.taken, map(dict, rows))
        self._note(refusal)
        if not is_behind:
            broker.idle(RETRY_S if refusal else POLL_S)

    def _note(self, trouble: str | None) -> None:
        if trouble is None:
            self._well_s = time.monotonic()
            self._warnings.pop(Fault.NO_BROKER, None)
        elif time.monotonic() - self._well_s > GRACE_S:
            self._warnings[Fault.NO_BROKER] = trouble
