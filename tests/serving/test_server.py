import asyncio
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import httpx
import pytest
import tiny
from fastapi.testclient import TestClient

from modeling_prism import Predictor
from modeling_prism.inference.predictor import runner_of
from modeling_prism.integrations.predict_endpoint import MAX_BODY_BYTES, MAX_TEXTS
from modeling_prism.integrations.server import create_app


@pytest.fixture(scope="module")
def client(models):
    with TestClient(create_app(Predictor(models["tagging"]), "<b>ner")) as client:
        yield client


@pytest.mark.parametrize("model", ["tagging", "plain tags", "text", "pair", "multi-label", "regression"])
def test_it_returns_what_the_predictor_does(models, model):
    predictor = Predictor(models[model])
    texts = [f"{text}\tto Oslo" for text in (*tiny.TEXTS, "half \ud83d")]
    with TestClient(create_app(predictor, model)) as client:
        for inputs in (texts[0], texts, texts * 20, []):
            assert client.post("/predict", content=json.dumps({"inputs": inputs})).json() == predictor(inputs)
        assert client.get("/health").json()["problem_type"] == predictor.problem_type


def test_requests_that_arrive_together_share_a_batch_and_keep_their_own_answers(models, monkeypatch):
    predictor = Predictor(models["tagging"])
    requests = [tiny.TEXTS[0], [], tiny.TEXTS[1:4], [7], tiny.TEXTS[5]]
    expected = [predictor(inputs) for inputs in requests if inputs != [7]]
    answers = Mock(wraps=runner_of(predictor).answers)
    monkeypatch.setattr(runner_of(predictor), "answers", answers)

    async def send_all():
        transport = httpx.ASGITransport(create_app(predictor, "ner"))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await asyncio.gather(*(client.post("/predict", json={"inputs": each}) for each in requests))

    responses = asyncio.run(send_all())
    assert responses.pop(3).status_code == 422 and [each.json() for each in responses] == expected
    assert answers.call_count == 1


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"", 400, "not JSON"),
        (b'{"inputs": "caf\xe9"}', 400, "UTF-8"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'["Ana"]', 422, 'no "inputs"'),
        (b'{"text": "Ana"}', 422, 'no "inputs"'),
        (b'{"inputs": null}', 422, "neither a text nor a list"),
        (b'{"inputs": ["Ana", 7]}', 422, "inputs[1]"),
        (b'{"inputs": "Ana", "top_k": 2}', 422, "top_k"),
        (json.dumps({"inputs": [""] * (MAX_TEXTS + 1)}).encode(), 413, "10,000"),
        (b" " * (MAX_BODY_BYTES + 1), 413, "1,048,576"),
        (iter([b" " * MAX_BODY_BYTES, b" "]), 413, "1,048,576"),
    ],
    ids=lambda value: str(value)[:20].partition(" object")[0],
)
def test_a_bad_body_is_explained(client, body, status, message):
    response = client.post("/predict", content=body)
    assert response.status_code == status and message in response.json()["detail"]


def test_the_pages_and_the_description_need_no_other_host(client):
    operation = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
    example = operation["requestBody"]["content"]["application/json"]["example"]
    assert client.post("/predict", json=example).status_code == 200
    assert client.get("/predict").status_code == 405
    for path in ("/", "/docs", "/page/page.js", "/page/page.css"):
        response = client.get(path)
        assert response.status_code == 200 and "://" not in response.text and "<b>" not in response.text


def test_a_port_in_use_is_explained(models, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert tiny.prism("serve", models["text"], "--port", taken.getsockname()[1]) == 2
    assert "--port" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.integration)])
def test_a_real_server_from_start_to_sigterm(models, serving, workers):
    predictor = Predictor(models["text"])
    texts = [" ".join(words) for words, _ in tiny.sentences(40)]
    with serving(models["text"], "--top-k", 2, "--workers", workers) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda text: client.post("/predict", json={"inputs": text}).json(), texts))
        assert answers == predictor(texts, top_k=2)

        def start_request(length):
            connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=60)
            head = f"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
            connection.sendall(head.encode())
            return connection

        with start_request(10**12) as connection:
            assert connection.recv(1024).startswith(b"HTTP/1.1 413")  # before any of the body is sent

        body = b'{"inputs": "Ana"}'
        with start_request(len(body)) as connection:
            assert connection.recv(1024).startswith(b"HTTP/1.1 100")
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3 if workers == 1 else 1)  # uvicorn looks for signals every 0.1 s, and its parent every 0.5 s
            connection.sendall(body)
            with connection.makefile("rb") as reply:
                assert json.loads(reply.read().partition(b"\r\n\r\n")[2]) == predictor("Ana", top_k=2)
        assert process.wait(60) == 0 and process.stderr.read() == ""
