import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import create_autospec

import httpx
import hub_server
import psutil
import pytest
import tiny
from fastapi.testclient import TestClient
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from transformers import pipeline

from modeling_prism import Predictor
from modeling_prism.integrations.endpoints import MAX_BODY_BYTES, MAX_TEXTS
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
    calls = create_autospec(Predictor.__call__, side_effect=Predictor.__call__)
    monkeypatch.setattr(Predictor, "__call__", calls)

    async def send_all():
        transport = httpx.ASGITransport(create_app(predictor, "ner"))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return await asyncio.gather(*(client.post("/predict", json={"inputs": each}) for each in requests))

    responses = asyncio.run(send_all())
    assert responses.pop(3).status_code == 422 and [each.json() for each in responses] == expected
    assert calls.call_count == 1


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
    for page in ("/", "/docs"):  # a link from the root would leave a proxy's path prefix
        links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get(page).text)
        assert len(links) > 2 and not [link for link in links if link.startswith("/")]
        assert all(client.get(link).status_code == 200 for link in links if link != "data:,")


def test_the_page_says_when_a_threshold_or_rules_are_in_force(client, models, tmp_path):
    (tmp_path / "rules.csv").write_text("Oslo,LOC\n")
    app = create_app(Predictor(models["tagging"], rules=tmp_path / "rules.csv"), "ner", min_score=0.75)
    page = TestClient(app).get("/").text
    assert "under 0.75" in page and "Rules are in force" in page and "in force" not in client.get("/").text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        *(({"Host": host}, 200) for host in ("localhost", "LOCALHOST:80", "127.0.0.2:1", "[::1]:80", "my-laptop:80")),
        *(({"Host": host}, 403) for host in ("a.example", "localhost.a.example", "127.0.0.1.a.example:80", "")),
        ({"Origin": "http://localhost:8000"}, 200),
        *(({"Origin": origin}, 403) for origin in ("http://a.example", "http://localhost:3000", "null")),
        *(({"Sec-Fetch-Site": site}, 403) for site in ("cross-site", "same-site")),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"}, 200),
    ],
    ids=str,
)
def test_it_answers_neither_another_host_nor_another_origins_page(models, headers, status):
    app = create_app(Predictor(models["text"]), "m", loopback_host="my-laptop")
    client = TestClient(app, base_url="http://localhost:8000", headers=headers)  # it calls the app, with no socket
    for path in ("/predict", "/page/predict", "/"):
        assert client.post(path, json={"inputs": "Ana"}).status_code == status
    assert client.get("/health").status_code == (status if "Host" in headers else 200)


def test_a_request_that_never_ends_is_closed(models):
    code = "import sys; from modeling_prism import cli; from modeling_prism.integrations import server; "
    code += "server.REQUEST_SECONDS = 1; cli.main(['serve', sys.argv[1], '--port', '0'])"
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 17\r\n\r\n"
    whole = head + b'{"inputs": "Ana"}'
    with subprocess.Popen([sys.executable, "-c", code, models["text"]], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(int(re.search(r":(\d+) ", line)[1]) for line in process.stderr if "Serving" in line)
            connections = []
            for sent in (b"", head[:20], head, whole[:-1], whole + head[:20], head.replace(b"17", b"9" * 9)):
                connections.append(socket.create_connection(("127.0.0.1", port), timeout=60))
                connections[-1].sendall(sent)
            for connection in connections:
                with connection, connection.makefile("rb") as reply:
                    assert b" 500 " not in reply.read()  # which returns only once the server has closed it
            with socket.create_connection(("127.0.0.1", port), timeout=60) as patient:
                for _ in range(2):  # a whole request ends the deadline
                    patient.sendall(whole)
                    time.sleep(1.2)
                    assert patient.recv(4096).startswith(b"HTTP/1.1 200")
        finally:
            process.terminate()


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.integration)])
def test_it_keeps_its_answers_when_its_folder_is_overwritten(models, serving, tmp_path, workers):
    live = shutil.copytree(models["tagging"], tmp_path / "live")
    (live / "notes.json").write_text("{}")
    expected = Predictor(live)(tiny.TEXTS)
    with serving(live, "--workers", workers) as (process, url):

        def answers():
            return httpx.post(f"{url}/predict", json={"inputs": tiny.TEXTS}, timeout=120, trust_env=False).json()

        assert httpx.get(f"{url}/health", timeout=120, trust_env=False).status_code == 200
        for file in live.glob("*.*"):  # as cp leaves each file at first
            file.write_bytes(b"")
        assert answers() == expected
        shutil.copytree(models["text"], live, dirs_exist_ok=True)
        assert answers() == expected
        if workers > 1:
            for worker in psutil.Process(process.pid).children():
                if "spawn_main" in " ".join(worker.cmdline()):
                    worker.kill()
            time.sleep(0.5)
            assert answers() == expected  # from a worker that started after the change


@pytest.fixture
def inference_client(serving, tmp_path, monkeypatch):
    """Serve a model, and give the real client for it. Whatever else it might ask goes to a stand-in for the Hub."""
    with hub_server.serving(hub_server.Handler, tmp_path, monkeypatch), ExitStack() as servers:
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield lambda model: InferenceClient(servers.enter_context(serving(model))[1])


def test_hugging_faces_client_tags(models, inference_client):
    client, text = inference_client(models["tagging"]), "Ana  flew to Oslo, and met Li."
    answer = Predictor(models["tagging"])(text)
    found = client.token_classification(text)
    assert found and [{key: each[key] for key in answer["entities"][0]} for each in found] == answer["entities"]
    words = client.token_classification(text, aggregation_strategy="none", ignore_labels=[])
    assert [(each.word, each.entity) for each in words] == list(zip(answer["tokens"], answer["tags"], strict=True))
    assert all(text[each.start : each.end] == each.word and 0 < each.score <= 1 for each in words)
    kept = client.token_classification(text, ignore_labels=["O", found[0].entity_group], stride=8)
    assert kept == [each for each in found if each.entity_group != found[0].entity_group]
    with pytest.raises(HfHubHTTPError, match="Unknown parameter for token classification"):
        client.text_classification(text, top_k=1)


def test_hugging_faces_client_classifies(models, inference_client):
    client, expected = inference_client(models["text"]), Predictor(models["text"])("Ana flew", top_k=3)["labels"]
    assert list(map(dict, client.text_classification("Ana flew"))) == tiny.roughly(expected)
    best = client.text_classification("Ana flew", top_k=1, function_to_apply="softmax")
    assert list(map(dict, best)) == tiny.roughly(expected[:1])


@pytest.mark.parametrize(
    ("model", "ours", "theirs"),
    [
        ("tagging", {"ignore_labels": []}, {"ignore_labels": [], "aggregation_strategy": "simple"}),
        ("plain tags", {"aggregation_strategy": "none"}, {}),
        ("text", {}, {"top_k": None}),
        ("pair", {"top_k": 2}, {"top_k": 2}),
        ("multi-label", {}, {"top_k": None}),
        ("regression", {}, {"top_k": None}),
    ],
)
def test_the_root_answers_as_a_pipeline_does(models, model, ours, theirs):
    texts = [" ".join(words) for words, _ in tiny.sentences(8)]
    inputs = [{"text": text, "text_pair": "to Oslo"} for text in texts] if model == "pair" else texts
    task = "token-classification" if "tag" in model else "text-classification"
    expected = json.loads(json.dumps(pipeline(task, str(models[model]))(inputs, **theirs), default=float))
    client = TestClient(create_app(Predictor(models[model]), model))
    assert client.post("/", json={"inputs": inputs, "parameters": ours}).json() == tiny.roughly(expected)


@pytest.mark.parametrize("model", ["tagging", "text", "regression"])
def test_the_root_explains_a_bad_request_and_gives_an_empty_text_nothing(models, model):
    client = TestClient(create_app(Predictor(models[model]), model))
    assert client.post("/", json={"inputs": ["", " "]}).json() == [[], []]
    bad = ([1], {"top_k": 0}, {"top_k": "2"}, {"function_to_apply": []}, {"ignore_labels": 3}, {"max_new_tokens": 1})
    for body in ({"inputs": None}, {"inputs": {"a": 1}}, *({"inputs": "Ana", "parameters": each} for each in bad)):
        response = client.post("/", json=body)
        assert response.status_code == 422 and response.json()["error"]


def test_an_option_that_does_not_apply_is_refused_before_listening(models, capsys):
    assert tiny.prism("serve", models["tagging"], "--port", 0, "--top-k", 2) == 2
    assert "does not apply" in capsys.readouterr().err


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
            head = (
                f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
            )
            connection.sendall(head.encode())
            return connection

        for length, status in ((10**12, 413), ("0" * 5000 + "9" * 9, 413), ("9" * 5000, 400), (-1, 400)):
            with start_request(length) as connection:
                assert connection.recv(1024).startswith(b"HTTP/1.1 %d" % status)  # before any of the body is sent

        body = b'{"inputs": "Ana"}'
        with start_request(len(body)) as connection:
            assert connection.recv(1024).startswith(b"HTTP/1.1 100")
            process.send_signal(signal.SIGTERM)
            time.sleep(0.3 if workers == 1 else 1)  # uvicorn looks for signals every 0.1 s, and its parent every 0.5 s
            connection.sendall(body)
            with connection.makefile("rb") as reply:
                assert json.loads(reply.read().partition(b"\r\n\r\n")[2]) == predictor("Ana", top_k=2)
        assert process.wait(60) == 0 and "Traceback" not in process.stderr.read()


def test_the_root_refuses_to_list_millions_of_scores(tmp_path):
    model = tiny.save(tmp_path, "text", id2label=[f"class {number}" for number in range(200)])
    client = TestClient(create_app(Predictor(model), "m"))
    assert client.post("/", json={"inputs": ["a"] * MAX_TEXTS}).status_code == 413
