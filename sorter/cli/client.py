"""Talks to the running station, through the same API as its page."""

import json
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from sorter.errors import BadInputError, SorterError

TIMEOUT_S = 120


class Client:
    def __init__(self, file_or_folder: Path) -> None:
        if not file_or_folder.exists():
            raise BadInputError(f"There is no {file_or_folder}. Give the station file, or its folder.")
        folder = file_or_folder if file_or_folder.is_dir() else file_or_folder.parent
        self._absent = SorterError(f"No station is running in {folder}. Start it with `sorter run`, or systemctl.")
        try:
            self.address, self.token = (
                (folder / name).read_text("utf-8-sig").strip() for name in ("page-address", "token")
            )
        except FileNotFoundError:
            raise self._absent from None
        except PermissionError:
            raise BadInputError(
                "Only the station's own user may read its token. Run this with `sudo -u sorter`."
            ) from None

    def state(self) -> Any:
        return self._ask("GET", "state", None)

    def change(self, what: str, **arguments: object) -> Any:
        return self._ask("POST", what, json.dumps(arguments))["result"]

    def _ask(self, method: str, path: str, body: str | None) -> Any:
        connection = HTTPConnection(self.address.removeprefix("http://"), timeout=TIMEOUT_S)
        try:
            connection.request(method, f"/api/{path}", body, {"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            answer = json.load(response)
        except (OSError, HTTPException, ValueError):
            raise self._absent from None
        finally:
            connection.close()
        if response.status != 200:
            raise (BadInputError if response.status == 400 else SorterError)(answer["error"])
        return answer
