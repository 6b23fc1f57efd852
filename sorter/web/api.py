"""The routes. docs/monitoring.md lists them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from sorter.config.edit import edit_station
from sorter.errors import BadInputError, SorterError
from sorter.files import product_name
from sorter.journal.pictures import picture_name
from sorter.records import REASONS
from sorter.service.running import Service
from sorter.service.teaching import Teaching
from sorter.web.metrics import Metrics
from sorter.web.overview import TICK_S, Overview, fault_json

PAGE = Path(__file__).parent / "page"
PAGE_FILES = {"/": "index.html"} | {f"/{name}": name for name in ("page.css", "page.js", "words.js", "icon.svg")}
MOST_LIVE_STREAMS = 128


class LiveStream(StreamingResponse):
    media_type = "application/x-ndjson"
    open_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if LiveStream.open_count >= MOST_LIVE_STREAMS:
            await _error(f"{MOST_LIVE_STREAMS} pages are open already. Close some.", 503)(scope, receive, send)
            return
        LiveStream.open_count += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            LiveStream.open_count -= 1


class Api:
    def __init__(self, service: Service, teaching: Teaching) -> None:
        self._service, self._overview = service, Overview(service, teaching)
        self._metrics, self._teaching = Metrics(service, self._overview), teaching
        self._message: tuple[int, asyncio.Future[bytes]] | None = None
        changes: dict[str, Callable[..., object]] = {
            "route": self._route,
            "cleared": service.lane_cleared,
            "blackbox": lambda: str(service.save_black_box()),
            "teach/collect": teaching.collect,
            "teach/finish": teaching.finish_collecting,
            "teach/file": teaching.file_reject,
            "teach/train": teaching.train,
            "teach/approve": teaching.approve,
            "teach/discard": teaching.discard,
            "teach/undo": teaching.alone(teaching.versions.restore),
            "teach/groups": teaching.groups,
            "teach/group": teaching.teach_group,
            "product/set": teaching.alone(teaching.catalogue.change),
            "product/rename": teaching.alone(teaching.catalogue.rename),
            "product/merge": teaching.alone(teaching.catalogue.merge),
            "product/remove": teaching.alone(teaching.catalogue.remove),
            "product/remove-photos": teaching.alone(teaching.catalogue.remove_photos),
        }
        self.app = Starlette(
            routes=[
                *(Route(path, partial(_page_file, name)) for path, name in PAGE_FILES.items()),
                *(
                    Route(f"/api/{path}", partial(self._change, action), methods=["POST"])
                    for path, action in changes.items()
                ),
                Route("/api/state", lambda _: JSONResponse(self._overview.state())),
                Route("/api/reasons", lambda _: JSONResponse(REASONS)),
                Route("/api/products", partial(_answer, lambda _: JSONResponse(teaching.catalogue.listing()))),
                Route("/api/versions", partial(_answer, lambda _: JSONResponse(teaching.versions.listing()))),
                Route("/api/teach/faces/{name}", partial(_answer, self._face_picture)),
                Route("/api/live", self._live),
                Route("/api/rejects/{id:int}.jpg", self._reject_picture),
                Route("/health", self._health),
                Route("/metrics", lambda _: Response(self._metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)),
            ]
        )

    def _route(self, product: str, lane: int | None) -> None:
        products = self._service.snapshot.plan.products
        if product_name(product) not in products:
            raise BadInputError(
                f"The model in use knows no {product}. Teach and approve it, or use one of: {', '.join(products)}."
            )
        self._service.check_lane(lane)
        changes = {"routes": {product_name(product): lane}}
        self._service.reload(partial(edit_station, self._service.state.station_file, changes))

    def _health(self, _: Request) -> Response:
        is_sorting, faults = self._service.is_sorting, self._service.snapshot.faults
        answer = {"sorting": is_sorting, "faults": [fault_json(*entry) for entry in faults.items()]}
        return JSONResponse(answer, 200 if is_sorting else 503)

    def _reject_picture(self, request: Request) -> Response:
        try:
            return Response(
                (self._service.state.rejects / picture_name(request.path_params["id"])).read_bytes(),
                media_type="image/jpeg",
            )
        except OSError:
            return _error("That record has no picture, or no longer.", 404)

    def _face_picture(self, request: Request) -> Response:
        return Response(self._teaching.face_picture(request.path_params["name"]), media_type="image/jpeg")

    async def _live(self, _: Request) -> Response:
        async def lines() -> AsyncIterator[bytes]:
            """A client that stalls is simply not asked for its next line, so nothing piles up."""
            while not self._service.is_stopping:
                tick = int(time.monotonic() / TICK_S)
                if self._message is None or self._message[0] != tick:
                    self._message = (tick, asyncio.ensure_future(run_in_threadpool(self._overview.message)))
                yield await asyncio.shield(self._message[1])
                await asyncio.sleep(TICK_S - time.monotonic() % TICK_S)

        return LiveStream(lines())

    async def _change(self, action: Callable[..., Any], request: Request) -> Response:
        """The body's keys are the action's arguments."""
        try:
            arguments = await request.json() if await request.body() else {}
            if not isinstance(arguments, dict):
                raise ValueError
        except ValueError, RecursionError:
            return _error("Send a JSON object.", 400)
        try:
            if action != self._service.lane_cleared:  # all others use files
                self._service.journal_writer.keeper.folder.check_in_place()
            checked = validate_call(config={"strict": True})(action)
            return JSONResponse({"result": await run_in_threadpool(lambda: checked(**arguments))})
        except ValidationError as error:
            problem = error.errors()[0]
            return _error(": ".join([*map(str, problem["loc"][:1]), f"{problem['msg']}."]), 400)
        except (SorterError, OSError) as error:
            return _refusal(error)


def _answer(question: Callable[[Request], Response], request: Request) -> Response:
    try:
        return question(request)
    except (SorterError, OSError) as error:
        return _refusal(error)


def _refusal(error: Exception) -> Response:
    return _error(str(error), 400 if isinstance(error, BadInputError) else 409)


async def _page_file(name: str, _: Request) -> Response:
    return FileResponse(PAGE / name)


def _error(message: str, status: int) -> Response:
    """The message may quote a request, whose text may not be valid Unicode."""
    return JSONResponse({"error": message.encode(errors="backslashreplace").decode()}, status)
