"""`POST /predict` as a plain ASGI application: the limits, the refusals, and where the model runs."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ..core.errors import InputError
from ..core.spans import SplitText
from ..core.task_kind import AnswerOptions
from ..inference.runner import Runner

MAX_BODY_BYTES = 1 << 20
MAX_TEXTS = 10_000

# Up to some 300 words are answered on the event loop, since a trip to a thread takes longer than a sentence does.
_SHORT_BODY_BYTES = 2048
_THREADS = 4  # for longer bodies, whose memory this bounds

_EXPECTED = 'Send {"inputs": "a text"} or {"inputs": ["a text", "another"]}.'
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send the texts in several requests."


@dataclass(slots=True)
class _Request:
    texts: list[SplitText]
    is_single: bool  # whether it gave one text, and not a list
    reply: bytes = b""


class PredictEndpoint:
    def __init__(self, runner: Runner, options: AnswerOptions, *, pretokenized: bool) -> None:
        self._runner = runner
        self._options = options
        self._pretokenized = pretokenized
        self._threads = ThreadPoolExecutor(_THREADS)
        self._waiting: list[_Request] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 200
        try:
            body = await _read_body(scope, receive)
            if len(body) <= _SHORT_BODY_BYTES:
                reply = await self._answer_with_others(body)
            else:
                reply = await asyncio.get_running_loop().run_in_executor(self._threads, self._answer_alone, body)
        except ClientDisconnect:
            return
        except HTTPException as refusal:
            status = int(refusal.status_code)
            reply = json.dumps({"detail": refusal.detail}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    def _answer_alone(self, body: bytes) -> bytes:
        request = self._parse(body)
        self._run([request])
        return request.reply

    async def _answer_with_others(self, body: bytes) -> bytes:
        """Requests that arrive together share one batch, since much of a sentence's cost is the same for many."""
        request = self._parse(body)
        self._waiting.append(request)
        await asyncio.sleep(0)  # one turn of the loop, in which the others join: nothing waits for a timer
        if not request.reply:
            batch, self._waiting = self._waiting, []
            self._run(batch)
        if not request.reply:  # its batch failed, perhaps for another's text
            self._run([request])
        return request.reply

    def _parse(self, body: bytes) -> _Request:
        inputs = _parse_inputs(body)
        is_single = isinstance(inputs, str)
        texts = []
        for number, text in enumerate([inputs] if is_single else inputs):
            try:
                texts.append(self._runner.split(text, self._pretokenized))
            except InputError as error:
                place = "inputs" if is_single else f"inputs[{number}]"
                raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, f"{place}: {error}") from None
        return _Request(texts, is_single)

    def _run(self, requests: list[_Request]) -> None:
        answers = self._runner.answers([text for request in requests for text in request.texts], self._options)
        start = 0
        for request in requests:
            own = answers[start : start + len(request.texts)]
            request.reply = to_json(own[0] if request.is_single else own)
            start += len(own)


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    """A body that is declared too large is refused unread, and one of unknown length as soon as it passes the limit."""
    for name, value in scope["headers"]:
        if name == b"content-length" and int(value) > MAX_BODY_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
        if not message.get("more_body"):
            return bytes(body)


def _parse_inputs(body: bytes) -> str | list[Any]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"The body is not JSON in UTF-8 ({error}). {_EXPECTED}") from None
    if not isinstance(request, dict) or "inputs" not in request:
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, f'The body has no "inputs". {_EXPECTED}')
    inputs = request.pop("inputs")
    if request:
        message = f"Unknown key {next(iter(request))!r:.60}. The options are flags of `prism serve`. {_EXPECTED}"
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, message)
    if not isinstance(inputs, str | list):
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, f'"inputs" is neither a text nor a list. {_EXPECTED}')
    if isinstance(inputs, list) and len(inputs) > MAX_TEXTS:
        message = f"{len(inputs):,} texts are over the limit of {MAX_TEXTS:,}. Send them in several requests."
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    return inputs
