"""The server's two ways to predict, as plain ASGI applications: `POST /predict`, and Hugging Face's `POST /`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from itertools import groupby
from statistics import fmean
from typing import Any

from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ..core.errors import InputError, check_choice
from ..core.words import SPACE_PATTERN, valid_unicode
from ..data.patterns import WordFinder
from ..inference.predictor import Predictor

MAX_BODY_BYTES = 1 << 20
MAX_TEXTS = 10_000
_MAX_SCORES = 1_000_000  # for `POST /`, which gives every label's

# Up to some 300 words are answered on the event loop, since a trip to a thread takes longer than a sentence does.
_SHORT_BODY_BYTES = 2048
_THREADS = ThreadPoolExecutor(4)  # for longer bodies, whose memory this bounds

_EXPECTED = 'Send {"inputs": "a text"} or {"inputs": ["a text", "another"]}.'
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send the texts in several requests."
_TAGGING_PARAMETERS = ("aggregation_strategy", "ignore_labels", "stride")  # a text is read whole, whatever the stride
_AGGREGATIONS = ("none", "simple", "first", "average", "max")  # a word is one token, so the last four are the same
_FUNCTIONS = {"single_label_classification": "softmax", "multi_label_classification": "sigmoid", "regression": "none"}


class _Endpoint:
    """Reads a request within the limits, and sends the subclass's answer or the reason for a refusal.

    Args:
        options: the keywords of each call of `predictor`.
    """

    error_key = "detail"

    def __init__(self, predictor: Predictor, **options: Any) -> None:
        self.predictor = predictor
        self.options = options

    def answer(self, body: bytes) -> bytes:
        raise NotImplementedError

    async def answer_short(self, body: bytes) -> bytes:
        return self.answer(body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await _read_body(scope, receive)
            if len(body) <= _SHORT_BODY_BYTES:
                reply = await self.answer_short(body)
            else:
                reply = await asyncio.get_running_loop().run_in_executor(_THREADS, self.answer, body)
        except ClientDisconnect:
            return
        except HTTPException as error:
            await refuse(send, error.status_code, error.detail, self.error_key)
        except InputError as error:
            await refuse(send, HTTPStatus.UNPROCESSABLE_ENTITY, str(error), self.error_key)
        else:
            await _respond(send, HTTPStatus.OK, reply)

    def check(self, texts: list[Any], is_single: bool) -> None:
        """Raise `InputError` for the first text that the model does not take, with its place in the request."""
        for number, text in enumerate(texts):
            try:
                self.predictor.check(text)
            except InputError as error:
                raise InputError(f"inputs: {error}" if is_single else f"inputs[{number}]: {error}") from None


@dataclass(slots=True)
class _Request:
    texts: list[Any]
    is_single: bool  # whether it gave one text, and not a list
    reply: bytes = b""


class PredictEndpoint(_Endpoint):
    """Gives what `Predictor` gives."""

    def __init__(self, predictor: Predictor, **options: Any) -> None:
        super().__init__(predictor, **options)
        self._waiting: list[_Request] = []

    def answer(self, body: bytes) -> bytes:
        request = self._parse(body)
        self._run([request])
        return request.reply

    async def answer_short(self, body: bytes) -> bytes:
        """Requests that arrive together share one batch, since much of a sentence's cost is the same for many."""
        request = self._parse(body)
        self._waiting.append(request)
        await asyncio.sleep(0)  # one turn of the loop, in which the others join: nothing waits for a timer
        if not request.reply:
            batch, self._waiting = self._waiting, []
            with suppress(InputError):
                self._run(batch)
        if not request.reply:  # its batch failed, perhaps for another's text
            self._run([request])
        return request.reply

    def _parse(self, body: bytes) -> _Request:
        inputs = _parse_body(body, allowed=())["inputs"]
        if not isinstance(inputs, str | list):
            raise InputError(f'"inputs" is neither a text nor a list. {_EXPECTED}')
        request = _Request([inputs], is_single=True) if isinstance(inputs, str) else _Request(inputs, is_single=False)
        self.check(request.texts, request.is_single)
        return request

    def _run(self, requests: list[_Request]) -> None:
        answers = self.predictor([text for request in requests for text in request.texts], **self.options)
        start = 0
        for request in requests:
            own = answers[start : start + len(request.texts)]
            request.reply = to_json(own[0] if request.is_single else own)
            start += len(own)


class InferenceApiEndpoint(_Endpoint):
    """Takes and gives the forms of Hugging Face's Inference API for token and text classification."""

    error_key = "error"

    def __init__(self, predictor: Predictor, **options: Any) -> None:
        super().__init__(predictor, **options)
        self._finder = WordFinder(SPACE_PATTERN if options["pretokenized"] else predictor.spec.token_pattern)

    def answer(self, body: bytes) -> bytes:
        request = _parse_body(body, allowed=("parameters", "options"))  # the options are for Hugging Face's cache
        parameters = request.get("parameters") or {}
        if not isinstance(parameters, dict):
            raise InputError('"parameters" must be an object.')
        parameters = {name: value for name, value in parameters.items() if value is not None}
        is_single = not isinstance(request["inputs"], list)
        texts = [request["inputs"]] if is_single else request["inputs"]
        texts = [[each.get("text"), each.get("text_pair")] if _is_pair(each) else each for each in texts]
        self.check(texts, is_single)
        if not self.predictor.task.per_word:
            return to_json(self._classify(texts, parameters))  # one text gives a list of one list too
        tagged = self._tag(texts, parameters)
        return to_json(tagged[0] if is_single else tagged)

    def _classify(self, texts: list[Any], parameters: dict[str, Any]) -> list[list[dict[str, Any]]]:
        """For each text, its labels with their scores, the best first."""
        predictor, pretokenized = self.predictor, self.options["pretokenized"]
        for name in parameters:
            check_choice("parameter for text classification", name, ("top_k", "function_to_apply"))
        function = _FUNCTIONS[predictor.problem_type]
        check_choice("function_to_apply for this model:", parameters.get("function_to_apply", function), [function])
        top_k = parameters.get("top_k", self.options["top_k"] or len(predictor.labels))
        if type(top_k) is not int or top_k < 1:
            raise InputError(f"top_k must be a whole number above 0, not {top_k!r:.60}.")
        if len(texts) * len(predictor.labels) > _MAX_SCORES:
            reason = f"Texts times labels are over the limit of {_MAX_SCORES:,}. Send the texts in several requests."
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, reason)
        if predictor.problem_type == "regression":
            values = [answer["value"] for answer in predictor(texts, pretokenized=pretokenized)]
            return [[] if value is None else [{"label": predictor.labels[0], "score": value}] for value in values]

        labels, min_score, ranked = predictor.labels, self.options["min_score"] or 0, []
        for scores in predictor.probabilities(texts, pretokenized=pretokenized):
            order = (-scores).argsort(kind="stable").tolist() if scores.any() else []  # an empty text has only zeros
            best = [number for number in order[:top_k] if scores[number] >= min_score]
            ranked.append([{"label": labels[number], "score": round(float(scores[number]), 6)} for number in best])
        return ranked

    def _tag(self, texts: list[Any], parameters: dict[str, Any]) -> list[list[dict[str, Any]]]:
        """For each text, its entities or its words, without those whose label is ignored."""
        for name in parameters:
            check_choice("parameter for token classification", name, _TAGGING_PARAMETERS)
        aggregation = parameters.get("aggregation_strategy", "simple")
        check_choice("aggregation_strategy", aggregation, _AGGREGATIONS)
        ignored = parameters.get("ignore_labels", ["O"])
        if not isinstance(ignored, list) or not all(isinstance(text, str) for text in texts):
            raise InputError('Give "ignore_labels" as a list, and each input as a string.')

        results = []
        for text, answer in zip(map(valid_unicode, texts), self.predictor(texts, **self.options), strict=True):
            if aggregation == "none":
                found = self._words(text, answer, "entity")
            elif not self.predictor.task.has_spans:
                found = self._words(text, answer, "entity_group")
            elif "O" in ignored:
                found = answer["entities"]
            else:
                outside = _runs_outside_entities(text, self._words(text, answer, "entity"))
                found = sorted(answer["entities"] + outside, key=lambda group: group["start"])
            results.append([each for each in found if each.get("entity", each.get("entity_group")) not in ignored])
        return results

    def _words(self, text: str, answer: dict[str, Any], key: str) -> list[dict[str, Any]]:
        """Each word of a tagger's answer, with its tag under `key`, the tag's probability, and its place."""
        pretokenized, numbers = self.options["pretokenized"], self.predictor.task.label2id
        starts = self._finder.starts(text, answer["tokens"])
        (probabilities,) = self.predictor.probabilities([text], pretokenized=pretokenized)
        words = []
        for index, (word, tag, start) in enumerate(zip(answer["tokens"], answer["tags"], starts, strict=True)):
            score = round(float(probabilities[index, numbers[tag]]), 6) if tag in numbers else 1.0  # a rule's own type
            end = start + len(word)
            words.append({key: tag, "score": score, "index": index, "word": word, "start": start, "end": end})
        return words


def _is_pair(item: object) -> bool:
    return isinstance(item, dict) and item.keys() == {"text", "text_pair"}


def _runs_outside_entities(text: str, words: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join neighbouring words with the tag O into groups, as `pipeline()` does."""
    groups = []
    for tag, group in groupby(words, lambda word: word["entity"]):
        if tag == "O":
            run = list(group)
            start, end, score = run[0]["start"], run[-1]["end"], fmean(word["score"] for word in run)
            groups.append({"entity_group": "O", "word": text[start:end], "start": start, "end": end, "score": score})
    return groups


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    """A body that is declared too large is refused unread, and one of unknown length as soon as it passes the limit."""
    for name, value in scope["headers"]:
        if name == b"content-length" and float(value) > MAX_BODY_BYTES:  # int() refuses thousands of digits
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


def _parse_body(body: bytes, *, allowed: tuple[str, ...]) -> dict[str, Any]:
    """Parse a JSON object that has "inputs", and no other key but the `allowed` ones."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"The body is not JSON in UTF-8 ({error}). {_EXPECTED}") from None
    if not isinstance(request, dict) or "inputs" not in request:
        raise InputError(f'The body has no "inputs". {_EXPECTED}')
    for key in request:
        if key != "inputs" and key not in allowed:
            raise InputError(f"Unknown key {key!r:.60}. The options are flags of `prism serve`. {_EXPECTED}")
    if isinstance(request["inputs"], list) and len(request["inputs"]) > MAX_TEXTS:
        message = (
            f"{len(request['inputs']):,} texts are over the limit of {MAX_TEXTS:,}. Send them in several requests."
        )
        raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    return request


async def refuse(send: Send, status: int, reason: str, key: str = "detail") -> None:
    await _respond(send, status, json.dumps({key: reason}).encode())


async def _respond(send: Send, status: int, body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": int(status), "headers": headers})
    await send({"type": "http.response.body", "body": body})
