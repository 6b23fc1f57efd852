"""Who may see and who may change. It stands before every route."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sorter.journal.folder import FOLDER_HEADER

MOST_BODY_BYTES = 10_000
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """The token travels in a header, never in a cookie, so no other site can have a browser send it."""

    def __init__(self, app: ASGIApp, token: str, is_local: bool, open_paths: set[str], folder_id: str = "") -> None:
        """`open_paths` are the page's own files, which say nothing about the station."""
        self._app, self._is_local, self._open_paths = app, is_local, open_paths
        self._credentials, self._folder_id = f"Bearer {token}".encode(), folder_id

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        refusal = self._refusal(scope["method"], scope["path"], Headers(scope=scope))
        await (JSONResponse({"error": refusal[1]}, refusal[0]) if refusal else self._app)(
            scope, receive, send_with_headers
        )

    def _refusal(self, method: str, path: str, headers: Headers) -> tuple[int, str] | None:
        is_reading, host = method in ("GET", "HEAD"), headers.get("host", "")
        if is_reading and path in self._open_paths:
            return None
        if headers.get(FOLDER_HEADER, self._folder_id) != self._folder_id:
            return 421, "No station is running in that folder: its page-address leads to another folder's station."
        is_own_origin = headers.get("origin", f"//{host}").partition("//")[2] == host
        if not is_own_origin or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return 403, "Requests from other sites are refused."
        if not hmac.compare_digest(headers.get("authorization", "").encode("latin-1"), self._credentials):
            # A site that points its own name at this machine is the same origin to a browser, but not by that name.
            is_local = self._is_local and is_loopback(_host_name(host))
            return None if is_reading and is_local else (401, "This needs the station's token: see `sorter page`.")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
            return 413, f"Send at most {MOST_BODY_BYTES} bytes, with a Content-Length."
        return None


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
