"""Running an application under uvicorn, in one process or several, until a signal stops it."""

import ipaddress
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from ..core.errors import InputError

GRACE_SECONDS = 25  # for requests in progress after SIGTERM: under the 30 after which Kubernetes kills a process


def serve(make_app: Callable[[], Any], *, host: str, port: int, workers: int = 1) -> None:
    """With several workers, `make_app` is pickled, and called in each."""
    config = uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        log_level="warning",
        access_log=False,  # a line in the log costs as much as tagging a sentence
        proxy_headers=False,  # nothing here reads the client's address
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # Once it has finished its requests, uvicorn raises the signal again for the handler that it found.
    usual_handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with _listen(host, port, config.backlog) as listener:
            _announce(listener)
            if workers > 1:
                Multiprocess(config, sockets=[listener]).run()
            else:
                uvicorn.Server(config).run(sockets=[listener])
    finally:
        signal.signal(signal.SIGTERM, usual_handler)


def _listen(host: str, port: int, backlog: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=backlog)
    except (OSError, TypeError) as error:  # TypeError for a name that can't be encoded
        raise InputError(f"Can't listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a response's body waits for an ACK
    return listener


def _announce(listener: socket.socket) -> None:
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback:
        warnings.warn("There is no authentication: whoever can reach this address can use the model.", stacklevel=2)
    host = f"[{address}]" if ":" in address else address
    print(f"Serving on http://{host}:{port} (Ctrl+C stops it)", file=sys.stderr, flush=True)
