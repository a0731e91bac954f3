"""`prism serve`: the application with its page and its OpenAPI description, and the processes that run it."""

import asyncio
import ipaddress
import pickle
import re
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import jinja2
import uvicorn
from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from .. import __version__
from ..core.decoding import split_tag
from ..core.errors import InputError
from ..inference.predictor import Predictor
from .endpoints import MAX_BODY_BYTES, MAX_TEXTS, InferenceApiEndpoint, PredictEndpoint, refuse

REQUEST_SECONDS = 15  # for a client to send a whole request
_GRACE_SECONDS = 25  # for requests in progress after SIGTERM: under the 30 after which Kubernetes kills a process
_WORKER_START_SECONDS = 60

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
_PAGE_CLASSES = 10  # how many of a classifier's classes the page shows, without --top-k


def create_app(
    predictor: Predictor,
    name: str,
    *,
    loopback_host: str | None = None,
    pretokenized: bool = False,
    top_k: int | None = None,
    min_score: float | None = None,
) -> ASGIApp:
    """Build the application. With `loopback_host`, it answers only to that name and to this machine's usual ones."""
    options = {"pretokenized": pretokenized, "top_k": top_k, "min_score": min_score}
    page_top_k = top_k or _PAGE_CLASSES if predictor.problem_type == "single_label_classification" else top_k
    endpoints = {
        "/predict": PredictEndpoint(predictor, **options),
        "/page/predict": PredictEndpoint(predictor, **options | {"top_k": page_top_k}),
        "/": InferenceApiEndpoint(predictor, **options),
    }
    pages = _create_pages(predictor, name, min_score)
    pages.routes.append(Route("/predict", endpoints["/predict"], methods=["POST"]))  # so that a GET gets 405
    own_names = rf"([\w-]+\.)*localhost\.?|127(\.\d+){{3}}|\[::1\]|{re.escape(loopback_host or '')}"
    own_host = re.compile(rf"({own_names})(:\d*)?".encode(), re.IGNORECASE)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await pages(scope, receive, send)
        headers = dict(scope["headers"])
        # Any web page can point its own name at 127.0.0.1, and would then count as of the same origin.
        if loopback_host and not own_host.fullmatch(headers.get(b"host", b"localhost")):
            reason = "This server answers only to localhost. A proxy must send that as the Host, or else give --host."
            return await refuse(send, HTTPStatus.FORBIDDEN, reason)
        if scope["method"] != "POST":
            return await pages(scope, receive, send)
        if _is_cross_origin(headers):
            return await refuse(send, HTTPStatus.FORBIDDEN, "A page of another origin may not post to this server.")
        # The framework's middleware and routing would take about as long as the model does for a sentence.
        return await endpoints.get(scope["path"], pages)(scope, receive, send)

    return app


def _is_cross_origin(headers: dict[bytes, bytes]) -> bool:
    """Whether a browser sent the request for another origin's page. Other programs send neither header."""
    if b"sec-fetch-site" in headers:  # which browsers send only to localhost and over HTTPS
        return headers[b"sec-fetch-site"] not in (b"same-origin", b"none")
    if b"origin" not in headers:
        return False
    return headers[b"origin"].partition(b"://")[2] not in (headers.get(b"host"), headers.get(b"x-forwarded-host"))


def _create_pages(predictor: Predictor, name: str, min_score: float | None) -> FastAPI:
    """Build the routes that don't predict. All their links are relative, so they work under a proxy's path prefix."""
    task = predictor.task
    template = jinja2.Environment(loader=jinja2.FileSystemLoader(_PAGE), autoescape=True).get_template(
        "index.html.jinja"
    )
    page = template.render(
        name=name,
        predictor=predictor,
        min_score=min_score,
        entity_types=sorted({split_tag(label)[1] for label in predictor.labels} - {""}) if task.has_spans else [],
    )
    api: FastAPI = FastAPIOffline(
        title="Word Prisms",
        version=__version__,
        description="One model, under `prism serve`.",
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        static_url="/swagger",
    )
    api.mount("/page", StaticFiles(directory=_PAGE / "static"))

    @api.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @api.get("/docs", include_in_schema=False)
    async def show_docs() -> HTMLResponse:
        return get_swagger_ui_html(
            title=api.title,
            openapi_url="openapi.json",
            swagger_js_url="swagger/swagger-ui-bundle.js",
            swagger_css_url="swagger/swagger-ui.css",
            swagger_favicon_url="swagger/favicon.png",
        )

    @api.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded."""
        return {"status": "ok", "engine": predictor.engine, "problem_type": predictor.problem_type}

    api.openapi()["paths"] |= _describe_endpoints(predictor.spec.takes_pairs)
    return api


def _describe_endpoints(takes_pairs: bool) -> dict[str, Any]:
    """Write the OpenAPI paths that FastAPI can't derive, since the endpoints read their bodies themselves."""
    text = {"type": "string"}
    inputs = {
        "description": "A text or a list of texts. In a list, a pair is a list of two texts, and for `/predict` a "
        "tagger's text may be a list of words.",
        "anyOf": [
            text,
            {"type": "array", "maxItems": MAX_TEXTS, "items": {"anyOf": [text, {"type": "array", "items": text}]}},
        ],
    }
    example = {"inputs": [["A dog runs.", "An animal moves."]] if takes_pairs else "Ana flew to Oslo."}
    refusals = {
        "400": "The body is not JSON.",
        "403": "A page of another origin sent the request, or it names another host.",
        "413": f"The body has over {MAX_BODY_BYTES:,} bytes, or over {MAX_TEXTS:,} texts.",
        "422": "The body is not what this model takes.",
    }

    def operation(name: str, answer: str, **properties: Any) -> dict[str, Any]:
        body = {"type": "object", "properties": {"inputs": inputs, **properties}, "required": ["inputs"]}
        responses = {"200": answer, **refusals}
        return {
            "operationId": name,
            "requestBody": {"required": True, "content": {"application/json": {"schema": body, "example": example}}},
            "responses": {
                status: {"description": description, "content": {"application/json": {}}}
                for status, description in responses.items()
            },
        }

    answer = (
        "An object for a text, or a list of objects for a list. A tagger gives `tokens`, `tags` and `entities`, "
        "a classifier `label` and `score`, a multi-label model `labels` and a regressor `value`."
    )
    inference_answer = "What Hugging Face's Inference API gives for token classification or text classification."
    return {
        "/predict": {"post": operation("predict", answer)},
        "/": {"post": operation("inference_api", inference_answer, parameters={"type": "object"})},
    }


def serve(make_app: Callable[..., ASGIApp], *, host: str, port: int, workers: int = 1) -> None:
    """Run `make_app(loopback_host=...)` under uvicorn, in one process or several, until a signal stops it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, TypeError) as error:  # TypeError for a name that can't be encoded
        raise InputError(f"Can't listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a response's body waits for an ACK
    address, port = listener.getsockname()[:2]
    is_loopback = ipaddress.ip_address(address).is_loopback
    if not is_loopback:
        warnings.warn("There is no authentication: whoever can reach this address can use the model.", stacklevel=2)

    config = uvicorn.Config(
        _SentByValue(make_app, loopback_host=host if is_loopback else None),
        factory=True,
        workers=workers,
        http=_ProtocolWithDeadline,
        ws="none",
        log_level="warning",
        access_log=False,  # a line in the log costs as much as tagging a sentence
        proxy_headers=False,  # nothing here reads the client's address
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_worker_healthcheck=_WORKER_START_SECONDS,
    )
    # Once it has finished its requests, uvicorn raises the signal again for the handler that it found.
    usual_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        shown = f"[{address}]" if ":" in address else address
        print(f"Serving on http://{shown}:{port} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        if workers > 1:
            Multiprocess(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run(sockets=[listener])
    finally:
        listener.close()
        signal.signal(signal.SIGTERM, usual_handler)


class _SentByValue(partial[ASGIApp]):
    """Sends a worker the model's bytes. `multiprocessing` would send its path, and the folder may change meanwhile."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(partial(self.func, *self.args, **self.keywords)),)


class _ProtocolWithDeadline(HttpToolsProtocol):
    """Closes a connection whose request has not all arrived in time. uvicorn itself would wait for ever."""

    _timer: asyncio.TimerHandle | None = None
    _is_complete = False

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_timer()

    def data_received(self, data: Any) -> None:
        self._is_complete = False
        super().data_received(data)
        if not self._is_complete:  # most requests arrive at once, and need no timer
            self._start_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_complete = False

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if not self.cycle.response_complete:  # after an early refusal, uvicorn no longer watches the idle connection
            self._is_complete = True
            self._stop_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()

    def _start_timer(self) -> None:
        if self._timer is None:
            self._timer = self.loop.call_later(REQUEST_SECONDS, self.transport.close)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
