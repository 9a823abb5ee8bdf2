"""The server of ``gar review``.

It listens on the loopback address, so only this computer reaches it. Other web pages in the same
browser can, so a request must name this host, and a change must carry the token that only the
server's own page knows.
"""

import secrets
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import uvicorn
from pydantic import Field, NonNegativeFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
)
from starlette.routing import Route

from gar.app import names
from gar.app.corrections import ConflictError, Corrections, Edit, with_edit
from gar.app.report import match_file_names, report_page
from gar.app.review import Review
from gar.app.reviewed import ReviewedFolder
from gar.core.config import Settings
from gar.core.errors import GarError, bad_input, first_line
from gar.core.limits import MIB
from gar.core.progress import notice

LOOPBACK = "127.0.0.1"
TOKEN_HEADER = "x-gar-token"

PAGE_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}

QUIET_SECONDS = 1.0
"""The exports are written when the corrections have rested so long, so that no edit waits."""

SHUTDOWN_SECONDS = 1
"""A browser holds its connection to the video open, so the server does not wait for it."""

LARGEST_REQUEST = 2 * MIB
"""Removing a match's two thousand events at once takes a tenth of this."""

PREDICTED_AGAIN = "The video was predicted again, so your change was not made. Reload the page."

Body = TypeVar("Body", bound=Settings)


class _Changes(Settings):
    basis: str
    edits: list[Edit]


class _Reel(Settings):
    spans: list[tuple[NonNegativeFloat, NonNegativeFloat]] = Field(min_length=1)


class ReviewApp:
    """Answers the page's requests for one folder."""

    def __init__(self, folder: ReviewedFolder) -> None:
        self.folder = folder
        self.token = secrets.token_urlsafe()
        self._timer: threading.Timer | None = None
        self._written_revision = folder.corrections.revision

    def starlette(self) -> Starlette:
        routes = [
            Route("/", self._page),
            Route("/api/match", self._match),
            Route("/api/edits", self._taking(_Changes, self._edit), methods=["POST"]),
            Route("/api/reel", self._taking(_Reel, self._reel), methods=["POST"]),
            Route("/{name}", self._file),
        ]
        own_host = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
        handlers = {GarError: _refusal}
        return Starlette(
            routes=routes, middleware=[own_host], exception_handlers=handlers, lifespan=self._life
        )

    @asynccontextmanager
    async def _life(self, app: Starlette) -> AsyncIterator[None]:
        yield
        if self._timer is not None:
            self._timer.cancel()
        await run_in_threadpool(self._write_outputs)

    def _page(self, request: Request) -> Response:
        token = None if self.folder.is_read_only else self.token
        page = report_page(self.folder.review(), self.folder.footage(), token)
        return HTMLResponse(page, headers=PAGE_HEADERS)

    def _match(self, request: Request) -> Response:
        return JSONResponse(self.folder.review().for_page(), headers=PAGE_HEADERS)

    def _file(self, request: Request) -> Response:
        name = request.path_params["name"]
        path = self.folder.path / name
        is_export = name in match_file_names(self.folder.review())
        is_video = name == self.folder.video_name() or Path(name).match(names.REELS)
        is_inside = path.resolve().parent == self.folder.path.resolve()
        if not (is_export or is_video) or not is_inside or not path.is_file():
            raise HTTPException(404)
        if is_export:
            self._write_outputs()
        return FileResponse(path, headers={"Cache-Control": "no-cache"})

    def _taking(
        self, schema: type[Body], handle: Callable[[Body], object]
    ) -> Callable[[Request], Awaitable[Response]]:
        """Return an endpoint that only the server's own page may call."""

        async def endpoint(request: Request) -> Response:
            token = request.headers.get(TOKEN_HEADER, "")
            if not secrets.compare_digest(token.encode(), self.token.encode()):
                message = "This page is not from the running gar review. Reload it."
                return JSONResponse({"error": message}, 403)

            received = bytearray()
            async for chunk in request.stream():
                received += chunk
                if len(received) > LARGEST_REQUEST:
                    message = f"A change may have {LARGEST_REQUEST // MIB} MiB. Make it in parts."
                    return JSONResponse({"error": message}, 413)
            try:
                body = schema.model_validate_json(received)
            except ValidationError as error:
                raise GarError(f"The change was refused: {error.errors()[0]['msg']}.") from error
            return JSONResponse(await run_in_threadpool(handle, body))

        return endpoint

    def _edit(self, changes: _Changes) -> object:
        review = self.folder.correct(partial(_with_changes, changes))
        if self._timer is not None:
            self._timer.cancel()
        self._timer = threading.Timer(QUIET_SECONDS, self._write_outputs)
        self._timer.start()
        return review.for_page()

    def _reel(self, reel: _Reel) -> object:
        return {"name": self.folder.cut_reel(reel.spans)}

    def _write_outputs(self) -> None:
        revision = self.folder.corrections.revision
        if revision == self._written_revision:
            return
        try:
            self.folder.write_outputs()
        except GarError as error:
            notice(f"Warning: the corrections are saved, but not every export. {error}")
        else:
            self._written_revision = revision


def _with_changes(changes: _Changes, review: Review) -> Corrections:
    if changes.basis != review.basis:
        raise ConflictError(PREDICTED_AGAIN)
    corrections = review.corrections
    for edit in changes.edits:
        corrections = with_edit(corrections, edit, review.prediction, review.allowed_labels)
    return corrections


def _refusal(request: Request, error: Exception) -> Response:
    if request.url.path == "/":  # a person reads this, and not the page's script
        return PlainTextResponse(str(error), 400)
    status = 409 if isinstance(error, ConflictError) else 400
    return JSONResponse({"error": str(error)}, status)


def listen(port: int) -> socket.socket:
    """Return a socket on the loopback address. With a ``port`` of 0, any free one is taken."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = f"cannot listen there ({first_line(error)})"
        raise bad_input(f"--port {port}", cause, "Choose another, or leave it out.") from error


def address_of(listener: socket.socket) -> str:
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}/"


def make_server(folder: ReviewedFolder) -> uvicorn.Server:
    """Return a server, whose ``run([listener])`` lasts until Ctrl-C."""
    app = ReviewApp(folder).starlette()
    config = uvicorn.Config(
        app, log_level="critical", ws="none", timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    return uvicorn.Server(config)
