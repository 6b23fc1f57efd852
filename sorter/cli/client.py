"""Talks to the running station, through the same API as its page."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from sorter.errors import BadInputError, SorterError
from sorter.journal.folder import FOLDER_HEADER, Folder, read_line

TIMEOUT_S = 120
REFUSALS = {
    401: "The file `token` has changed since the station started. Restart the station.",
    503: "The station has too many connections. Close some of its pages, and try again.",
}


class Client:
    def __init__(self, file_or_folder: Path) -> None:
        if not file_or_folder.exists():
            raise BadInputError(f"There is no {file_or_folder}. Give the station file, or its folder.")
        self.folder = folder = file_or_folder if file_or_folder.is_dir() else file_or_folder.parent
        self._absent = SorterError(f"No station is running in {folder}. Start it with `sorter run`, or systemctl.")
        try:
            with closing(Folder(folder)) as own:
                # Its address may be a copy, or left by a crash, and so be another station's by now.
                if not own.is_locked():
                    raise self._absent
                self._folder_id = own.id
            self.address, self.token = (read_line(folder / name) for name in ("page-address", "token"))
        except FileNotFoundError:
            raise SorterError(
                f"The station in {folder} has no page yet, or its token or page-address was deleted. "
                "Try again in a moment, or restart it."
            ) from None
        except PermissionError:
            raise BadInputError(
                "Only the station's own user may read its token. Run this with `sudo -u sorter`."
            ) from None

    def state(self) -> Any:
        return self.get("state")

    def get(self, what: str) -> Any:
        return self._ask("GET", what, None)

    def change(self, what: str, **arguments: object) -> Any:
        return self._ask("POST", what, json.dumps(arguments))["result"]

    def _ask(self, method: str, path: str, body: str | None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}".encode(), FOLDER_HEADER: self._folder_id.encode()}
        try:
            with closing(HTTPConnection(self.address.removeprefix("http://"), timeout=TIMEOUT_S)) as connection:
                connection.request(method, f"/api/{path}", body, headers)
                response = connection.getresponse()
                content = response.read()
        except TimeoutError:
            raise SorterError("The station does not answer. Look at its log.") from None
        except OSError, HTTPException, ValueError:
            raise self._absent from None
        if response.status in REFUSALS:
            raise SorterError(REFUSALS[response.status])
        try:
            answer = json.loads(content)
            if response.status == 200:
                return answer
            error = answer["error"]
        except ValueError, RecursionError, LookupError, TypeError:
            raise SorterError(f"{self.address} answers with status {response.status}. Look at its log.") from None
        raise (BadInputError if response.status == 400 else SorterError)(error)
