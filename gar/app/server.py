"""The server of ``gar review``.

It listens on the loopback address, so only this computer reaches it. Other web pages in the same
browser can, so a request must name this host, and a change must carry the token that only the
server's own page knows.
"""

import secrets
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

import uvicorn
from pydantic import Field, NonNegativeFloat, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from gar.app.corrections import ConflictError, Corrections, Edit, with_edit
from gar.app.report import match_file_names, report_page
from gar.app.review import Review
from gar.app.reviewed import ReviewedFolder
from gar.app.scouted_ends import with_teams_kept
from gar.core.config import Settings
from gar.core.errors import GarError, bad_input, first_line
from gar.core.limits import MIB
from gar.core.progress import notice

LOOPBACK = "127.0.0.1"
PAGE_HEADERS = {"Cache-Control": "no-store", "X-Frame-Options": "DENY"}

LARGEST_REQUEST = 2 * MIB
"""Removing a match's two thousand events at once takes a tenth of this."""

Body = TypeVar("Body", bound=Settings)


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
    endpoints = _Endpoints(folder)
    app = Starlette(
        routes=[
            Route("/", endpoints.page),
            Route("/api/match", endpoints.match),
            Route("/api/files", endpoints.files),
            Route("/api/edits", endpoints.edit, methods=["POST"]),
            Route("/api/reel", endpoints.reel, methods=["POST"]),
            Route("/{name}", endpoints.file),
        ],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])],
        exception_handlers={GarError: _refusal, 403: _refusal, 413: _refusal},
        lifespan=endpoints.lifespan,
    )
    # A browser holds its connection to the video open, so the server does not wait for it.
    config = uvicorn.Config(app, log_level="critical", ws="none", timeout_graceful_shutdown=1)
    return uvicorn.Server(config)


class _Changes(Settings):
    basis: str
    edits: list[Edit]

    def apply(self, review: Review) -> Corrections:
        if self.basis != review.basis:
            raise ConflictError("The video was predicted again. Reload the page.")
        corrections = review.corrections
        for edit in self.edits:
            corrections = with_edit(corrections, edit, review.prediction, review.allowed_labels)
        return with_teams_kept(review, corrections)


class _Reel(Settings):
    spans: list[tuple[NonNegativeFloat, NonNegativeFloat]] = Field(min_length=1)


class _Endpoints:
    def __init__(self, folder: ReviewedFolder) -> None:
        self.folder = folder
        self.token = secrets.token_urlsafe()
        self.timer = threading.Timer(1.0, self.write_outputs)
        self.written_revision = folder.corrections.revision

    def page(self, request: Request) -> Response:
        folder = self.folder
        token = None if folder.is_read_only else self.token
        page = report_page(folder.review(), folder.video_name(), folder.movement(), token)
        return HTMLResponse(page, headers=PAGE_HEADERS)

    def match(self, request: Request) -> Response:
        return JSONResponse(self.folder.review().for_page(), headers=PAGE_HEADERS)

    def files(self, request: Request) -> Response:
        return JSONResponse({"names": self.folder.shared_names()}, headers=PAGE_HEADERS)

    def file(self, request: Request) -> Response:
        name = request.path_params["name"]
        if name not in self.folder.shared_names():
            raise HTTPException(404)
        if name in match_file_names(self.folder.match().keeps_score):
            self.write_outputs()
        return FileResponse(self.folder.path / name, headers={"Cache-Control": "no-cache"})

    async def edit(self, request: Request) -> Response:
        changes = await self.receive(request, _Changes)
        review = await run_in_threadpool(self.folder.correct, changes.apply)
        # The exports are written once the corrections have rested, so that no edit waits for them.
        self.timer.cancel()
        self.timer = threading.Timer(self.timer.interval, self.write_outputs)
        self.timer.start()
        return JSONResponse(await run_in_threadpool(review.for_page))

    async def reel(self, request: Request) -> Response:
        reel = await self.receive(request, _Reel)
        return JSONResponse({"name": await run_in_threadpool(self.folder.cut_reel, reel.spans)})

    async def receive(self, request: Request, schema: type[Body]) -> Body:
        """Return the body of a request, which must come from the server's own page."""
        token = request.headers.get("x-gar-token", "")
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            raise HTTPException(403, "This page is not from the running gar review. Reload it.")
        received = bytearray()
        async for chunk in request.stream():
            received += chunk
            if len(received) > LARGEST_REQUEST:
                limit = LARGEST_REQUEST // MIB
                raise HTTPException(413, f"A change may have {limit} MiB. Make it in parts.")
        try:
            return schema.model_validate_json(received)
        except ValidationError as error:
            raise GarError(f"{error.errors()[0]['msg']}.") from error

    def write_outputs(self) -> None:
        revision = self.folder.corrections.revision
        if revision == self.written_revision:
            return
        try:
            self.folder.write_outputs()
        except GarError as error:
            notice(f"Warning: the corrections are saved, but not every export. {error}")
        else:
            self.written_revision = revision

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        yield
        self.timer.cancel()
        await run_in_threadpool(self.write_outputs)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if request.url.path == "/":  # a person reads this, and not the page's script
        return Response(str(error), 400, media_type="text/plain")
    return JSONResponse({"error": str(error)}, 409 if isinstance(error, ConflictError) else 400)
