"""Serves the page and the API beside a running service."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from sorter.config.station import PageConfig
from sorter.errors import BadInputError, SorterError
from sorter.files import replacing
from sorter.service.running import Service
from sorter.service.teaching import Teaching

IP_FREEBIND = 15
MOST_CONNECTIONS = 400  # far more than the live streams, so that those never shut out a command
PAGE_TIMEOUT_S = 120.0
SEND_BUFFER_BYTES = 128_000  # with more, a slow client would be shown old pictures for seconds

log = structlog.get_logger()


@contextmanager
def serving(service: Service) -> Iterator[str]:
    """Yields the page's address. Its libraries load in its own thread, so that sorting need not wait for them."""
    listener, teaching = _listen(service.config.page), Teaching(service)
    host, port = listener.getsockname()[:2]
    own_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://[{own_host}]:{port}" if ":" in own_host else f"http://{own_host}:{port}"
    token, folder = service.state.token(), service.journal_writer.keeper.folder

    def serve() -> Iterator[None]:
        import asyncio

        import uvicorn

        from sorter.web.api import PAGE_FILES, Api
        from sorter.web.guard import Guard, is_loopback

        app = Guard(Api(service, teaching).app, token, is_loopback(host), set(PAGE_FILES), folder.id)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            log_level="critical",
            limit_concurrency=MOST_CONNECTIONS,
        )
        loop = asyncio.new_event_loop()
        server = loop.create_task(uvicorn.Server(config).serve([listener]))
        while not server.done():
            loop.run_until_complete(asyncio.wait([server], timeout=PAGE_TIMEOUT_S / 4))
            yield
        raise SorterError(f"The page's server has ended ({server.exception()!r}). Start the station again.")

    with (
        suppress(BadInputError, OSError),
        replacing(service.state.address_file) as scratch,
    ):  # a full disk must not stop us
        scratch.write_text(address + "\n")
    service.workers.start("page", serve, PAGE_TIMEOUT_S)
    try:
        yield address
    finally:
        teaching.close()
        with suppress(SorterError, OSError):
            folder.check_in_place()
            service.state.address_file.unlink()


def _listen(page: PageConfig) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in page.host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)  # at boot, the machine may not have that address yet
        listener.bind((page.host, page.port))
        listener.listen()
    except OSError as error:
        log.warning("page moved", cause=f"{page.host}, port {page.port}: {error.strerror}", remedy="Check `[page]`.")
        listener.close()
        listener = socket.create_server(("127.0.0.1", 0))  # the belt matters more than the page
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    return listener
