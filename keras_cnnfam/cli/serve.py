"""Answer over HTTP, for programs and for people with a browser.

Usage: cnnfam serve MODEL [--host ADDRESS] [--port N] [--name NAME]
Example: cnnfam serve run

MODEL is as for predict, or a folder of numbered versions, of which the highest is served. POST an
image file to /predict, or use TF Serving's REST calls under /v1/models/NAME. It needs the serve
extra.
"""

import logging
import re
import socket

from keras_cnnfam._support.errors import UsageError, needs_extra, require_int
from keras_cnnfam._support.tables import printable
from keras_cnnfam.cli import flags, model_argument

_LAST_PORT = 65535
_SECONDS_TO_FINISH = 30

FLAGS = (
    flags.text(
        "host ADDRESS",
        "Default: 127.0.0.1, this machine alone. 0.0.0.0 opens it to all, with no password.",
        "127.0.0.1",
    ),
    flags.whole("port N", "Default: 8501. 0 takes any that is free.", 8501),
    flags.text("name NAME", "The model's name in TF Serving's routes. Default: model.", "model"),
    flags.TOP,
    flags.THRESHOLD,
    flags.POSITIVE,
    flags.PRECISION,
    flags.switch("gpu", "Run the model by Keras, on a GPU if TensorFlow has one.", False),
    flags.WEIGHTS,
)


def run(arguments: list[str], values: flags.Values) -> None:
    if len(arguments) != 1:
        raise UsageError("serve takes one model, such as `run`.")
    require_int("--top", values.top)
    if not 0 <= values.port <= _LAST_PORT:
        raise UsageError(f"--port must be from 0 to {_LAST_PORT}; got {values.port}.")
    if not re.fullmatch(r"\w[\w.-]*", values.name):
        raise UsageError(f"--name takes letters, digits, '_', '.' and '-'; got {values.name!r}.")
    model_argument.is_path(arguments[0], values.weights)
    try:
        import uvicorn

        from keras_cnnfam.serving.server.app import Server
    except ImportError as error:
        raise needs_extra("serve", "serve", error) from error

    with _listening(values.host, values.port) as listener:
        server = Server(
            arguments[0],
            values.name,
            lambda x: model_argument.open_network(
                x, values.weights, values.precision, None, values.gpu
            ),
            **flags.picked(values, "top threshold positive"),
        )
        log = logging.getLogger("keras_cnnfam.serving.server")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
        host = f"[{values.host}]" if ":" in values.host else values.host
        address = f"http://{host}:{listener.getsockname()[1]}"
        version = server.versions.current.version
        print(printable(f"Serving {arguments[0]}, version {version}, at {address}"))
        print(
            f"Open that in a browser, or: curl --data-binary @photo.jpg {address}/predict",
            flush=True,
        )
        config = uvicorn.Config(
            server.app, log_level="warning", ws="none", timeout_graceful_shutdown=_SECONDS_TO_FINISH
        )
        uvicorn.Server(config).run([listener])


def _listening(host: str, port: int) -> socket.socket:
    """Take the port first, so that one in use is refused before a model has loaded."""
    if not host:
        raise UsageError("--host needs an address. For every one of this machine's, give 0.0.0.0.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Or a reply's body would wait up to 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
