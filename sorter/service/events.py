"""Publishes the journal over MQTT. The journal also keeps how far the broker has got, so an outage loses nothing."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sorter.config.station import MqttConfig
from sorter.errors import BadInputError
from sorter.faults import FAULTS, Fault
from sorter.journal.schema import connect

BATCH, POLL_S, GRACE_S = 200, 0.2, 3.0


class Publisher:
    """Each event is delivered at least once, and carries its record's id."""

    def __init__(self, config: MqttConfig, folder: Path, warnings: dict[Fault, str]) -> None:
        self._config, self._folder, self._warnings = config, folder, warnings
        self._acknowledged: set[int] = set()
        self._trouble = f"No connection to {config.host}, port {config.port}."
        self._connected_s = time.monotonic()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if config.user:
            client.username_pw_set(config.user, config.password.get_secret_value() if config.password else None)
        if config.tls:
            client.tls_set()
        client.reconnect_delay_set(1, 4)
        client.on_publish = lambda _client, _data, number, *_: self._acknowledged.add(number)
        client.on_connect = lambda _client, _data, _flags, code, _: self._on_connect(code.is_failure, str(code))
        with suppress(sqlite3.Error, BadInputError):  # the journal writer tells of that
            self._journal().close()

    def publish(self) -> Iterator[None]:
        self._client.connect_async(self._config.host, self._config.port, keepalive=10)
        self._client.loop_start()
        while True:
            with suppress(sqlite3.Error, BadInputError), closing(self._journal()) as journal:
                while True:
                    yield from self._publish_batch(journal)
            yield from self._wait()

    def _journal(self) -> sqlite3.Connection:
        """What was recorded before a station first had a broker is not sent."""
        with connect(self._folder) as journal:
            if journal.execute(
                "INSERT OR IGNORE INTO notes SELECT 'published', ifnull(max(id), 0) FROM cartons"
            ).rowcount:
                journal.execute("UPDATE faults SET published = 2 WHERE end_s NOT NULL")
        return journal

    def _on_connect(self, has_failed: bool, cause: str) -> None:
        self._trouble = f"The broker refuses: {cause}." if has_failed else "The connection was lost."

    def _wait(self, for_s: float = POLL_S) -> Iterator[None]:
        time.sleep(for_s)
        yield
        if self._client.is_connected():
            self._connected_s = time.monotonic()
            self._warnings.pop(Fault.NO_BROKER, None)
        elif time.monotonic() - self._connected_s > GRACE_S:
            self._warnings[Fault.NO_BROKER] = self._trouble

    def _publish_batch(self, journal: sqlite3.Connection) -> Iterator[None]:
        newer = "SELECT * FROM cartons WHERE id > (SELECT value FROM notes WHERE key = 'published') ORDER BY id LIMIT ?"
        untold = "SELECT * FROM faults WHERE published < 2 AND (published = 0 OR end_s NOT NULL) ORDER BY id LIMIT ?"
        cartons, faults = (journal.execute(query, [BATCH]).fetchall() for query in (newer, untold))
        events = [("carton", dict(row)) for row in cartons] + [
            ("fault", event) for row in faults for event in _fault_events(row)
        ]
        if not events or not self._client.is_connected():
            yield from self._wait()
            return
        self._acknowledged.clear()
        numbers = {
            self._client.publish(f"{self._config.topic}/{kind}", json.dumps(event, ensure_ascii=False), qos=1).mid
            for kind, event in events
        }
        while not numbers <= self._acknowledged:  # the client sends them again by itself after an outage
            yield from self._wait(0.02)
        with journal:
            journal.executemany(
                "UPDATE notes SET value = ? WHERE key = 'published'", [[row["id"]] for row in cartons[-1:]]
            )
            told = [(1 + (row["end_s"] is not None), row["id"]) for row in faults]
            journal.executemany("UPDATE faults SET published = ? WHERE id = ?", told)


def _fault_events(row: sqlite3.Row) -> Iterator[dict[str, object]]:
    event = {key: row[key] for key in ("id", "fault", "detail", "start_s")} | FAULTS[Fault(row["fault"])]._asdict()
    if row["published"] == 0:
        yield event | {"state": "start", "end_s": None}
    if row["end_s"] is not None:
        yield event | {"state": "end", "end_s": row["end_s"]}
