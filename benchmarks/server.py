"""The CPU time of `prism serve` on loopback, one sentence a request, beside endpoints that do nothing.

Run: python benchmarks/server.py --data DATA --model ner

The servers take turns, under the same uvicorn settings and with the same client. Every answer of ours is compared with
`Predictor`'s, and the server's memory is read after each round. The requests cycle through all of CoNLL-2003.
"""

import json
import re
import socket
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from typing import Any

import psutil
from common import arguments, save

ROUNDS = 10
CONNECTIONS = (1, 16)
_LENGTH = re.compile(rb"content-length: (\d+)")


def fastapi_app(**_: Any) -> Any:
    """The baseline: it neither reads nor checks the body."""
    from fastapi import FastAPI

    app = FastAPI()

    @app.post("/predict")
    async def nothing() -> dict[str, str]:
        return {}

    return app


def asgi_app(**_: Any) -> Any:
    """uvicorn alone. Our endpoint also goes around FastAPI's routing, so this shows what the model itself costs."""

    async def nothing(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
            await send({"type": "http.response.body", "body": b"{}"})

    return nothing


IDLE_APPS = {"fastapi": fastapi_app, "asgi": asgi_app}


@contextmanager
def started(*words: str) -> Iterator[tuple[psutil.Process, int]]:
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            if not line.startswith("Serving"):
                raise SystemExit(line + process.stderr.read())
            yield psutil.Process(process.pid), int(re.search(r":(\d+) ", line)[1])
        finally:
            process.terminate()


def request_for(text: str) -> bytes:
    body = json.dumps({"inputs": text}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    return head.encode() % len(body) + body


def read_reply(connection: socket.socket) -> bytes:
    head, body, length = b"", b"", None
    while length is None or len(body) < length:
        block = connection.recv(65536)
        if not block:
            raise SystemExit("The server closed a connection.")
        if length is not None:
            body += block
            continue
        head, blank_line, body = (head + block).partition(b"\r\n\r\n")
        if blank_line:
            length = int(_LENGTH.search(head)[1])
    return body


def exchange(port: int, requests: list[bytes], connections: int) -> list[bytes]:
    """Keep one request open on each connection. An HTTP library would be slower than the servers that it measures."""
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(connections)]
        replies = []
        for number in range(len(requests) + connections):
            connection = sockets[number % connections]
            if number >= connections:
                replies.append(read_reply(connection))
            if number < len(requests):
                connection.sendall(requests[number])
    return replies


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", required=True, help="a tagger trained on CoNLL-2003")
    parser.add_argument("--requests", type=int, default=100_000, help="to each server, over all rounds")
    args = parser.parse_args()
    from modeling_prism import Predictor, read_dataset

    files = sorted((args.data / "conll2003").glob("eng.*"))
    texts = [" ".join(words) for file in files for words in read_dataset(file)["tokens"]]
    predictor = Predictor(args.model, threads=1)
    predictor(texts[0])  # so that the server finds the engine compiled
    stream = cycle(texts)
    cpu_seconds, memory, wrong = Counter(), [], 0
    each_turn = args.requests // (ROUNDS * len(CONNECTIONS))
    with ExitStack() as stack:
        commands = {"prism": ["-m", "modeling_prism", "serve", args.model, "--port", "0", "--threads", "1"]}
        commands |= {name: [__file__, name] for name in IDLE_APPS}
        servers = {name: stack.enter_context(started(*words)) for name, words in commands.items()}
        for _, port in servers.values():
            exchange(port, [request_for("Is it up yet?")] * 100, 1)
        for _ in range(ROUNDS):
            for connections in CONNECTIONS:
                sent = list(islice(stream, each_turn))
                requests = list(map(request_for, sent))
                replies = {}
                for name, (process, port) in servers.items():
                    cpu_before = sum(process.cpu_times()[:2])
                    replies[name] = exchange(port, requests, connections)
                    cpu_seconds[connections, name] += sum(process.cpu_times()[:2]) - cpu_before
                answers = map(json.loads, replies["prism"])
                wrong += sum(answer != right for answer, right in zip(answers, predictor(sent), strict=True))
            memory.append(round(servers["prism"][0].memory_info().rss / 1e6, 1))

    results = {"engine": predictor.engine, "requests": each_turn * ROUNDS * len(CONNECTIONS), "wrong_answers": wrong}
    results |= {"distinct_sentences": len(set(texts)), "megabytes_after_each_round": memory}
    count = each_turn * ROUNDS
    for connections in CONNECTIONS:
        results[f"connections_{connections}"] = {
            "requests_a_cpu_second": {name: round(count / cpu_seconds[connections, name]) for name in servers},
            "share_of_fastapi": round(cpu_seconds[connections, "fastapi"] / cpu_seconds[connections, "prism"], 2),
        }
    save("server", results)


if __name__ == "__main__":
    if sys.argv[-1] in IDLE_APPS and len(sys.argv) == 2:
        from modeling_prism.integrations.server import serve

        serve(IDLE_APPS[sys.argv[1]], host="127.0.0.1", port=0)
    else:
        main()
