"""The server's routes, as an ASGI application."""

import asyncio
import base64
import contextlib
import json
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from keras_cnnfam._support.processors import usable_cores
from keras_cnnfam.serving.networks.base import Network
from keras_cnnfam.serving.server import limits, tf_serving
from keras_cnnfam.serving.server.limits import Refusal
from keras_cnnfam.serving.server.model import Model
from keras_cnnfam.serving.server.monitoring import Metrics
from keras_cnnfam.serving.server.versions import Versions

SECONDS_BETWEEN_LOOKS = 1.0  # for a new version
_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


class Server:
    """Its `app` serves a model under `name`. `options` are those of `Predictor`."""

    def __init__(
        self, source: str, name: str, open_network: Callable[[str], Network], **options: Any
    ) -> None:
        def load(path: str, version: int) -> Model:
            return Model(open_network(path), version, self._metrics.batches.observe, **options)

        self._name, self._metrics, self._in_hand = name, Metrics(), 0
        self.versions = Versions(source, load)
        self._metrics.in_hand.set_function(lambda: self._in_hand)
        self._metrics.version.set_function(lambda: self.versions.current.version)
        # More than the cores, so that some decode while others wait for the network. Few, since
        # each may hold a whole photo.
        self._workers = ThreadPoolExecutor(2 + 2 * usable_cores(), "request")

        routes = [
            Route("/", self._page),
            Route("/health", self._health),
            Route("/metrics", self._figures),
            Route("/predict", self._upload, methods=["POST"]),
            Route("/mask", self._picture, methods=["POST"]),
            Route("/draw", self._draw, methods=["POST"]),
        ]
        for model in ("/v1/models/{name}/versions/{version:int}", "/v1/models/{name}"):
            routes += [
                Route(f"{model}:predict", self._predict, methods=["POST"]),
                Route(f"{model}/metadata", self._metadata),
                Route(model, self._status),
            ]
        handlers: Any = {Refusal: _refused, HTTPException: _refused}
        self.app = Starlette(routes=routes, exception_handlers=handlers, lifespan=self._watching)

    @contextlib.asynccontextmanager
    async def _watching(self, app: Starlette) -> AsyncIterator[None]:
        stopped = threading.Event()

        def watch() -> None:
            while not stopped.wait(SECONDS_BETWEEN_LOOKS):
                self.versions.update()

        if self.versions.is_numbered:
            threading.Thread(target=watch, daemon=True).start()
        yield
        stopped.set()

    async def _page(self, request: Request) -> Response:
        page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    async def _health(self, request: Request) -> Response:
        return _json({"status": "ok", "name": self._name, "version": self.versions.current.version})

    async def _figures(self, request: Request) -> Response:
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _status(self, request: Request) -> Response:
        return _json(tf_serving.status(self._model_for(request)))

    async def _metadata(self, request: Request) -> Response:
        return await self._answer(
            request, "metadata", lambda x, _: tf_serving.metadata(x, self._name)
        )

    async def _predict(self, request: Request) -> Response:
        return await self._answer(request, "v1", tf_serving.predict)

    async def _upload(self, request: Request) -> Response:
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise Refusal(415, "Send the file itself as the body, as curl --data-binary does.")
        return await self._answer(request, "predict", Model.row_for)

    async def _draw(self, request: Request) -> Response:
        def draw(model: Model, contents: bytes) -> dict[str, str]:
            line, picture = model.drawn(contents)
            return {"line": line, "picture": base64.b64encode(picture).decode()}

        return await self._answer(request, "draw", draw)

    async def _picture(self, request: Request) -> Response:
        def picture(model: Model, contents: bytes) -> Response:
            if model.presenter.picture_name != name:
                raise Refusal(404, f"This model gives no {name}.")
            return Response(model.picture_for(contents), media_type="image/png")

        name = request.url.path.removeprefix("/")
        return await self._answer(request, name, picture)

    def _model_for(self, request: Request) -> Model:
        model, asked = self.versions.current, request.path_params
        if asked.get("name", self._name) != self._name:
            raise Refusal(404, f"The only model here is {self._name}.")
        if asked.get("version", model.version) != model.version:
            raise Refusal(404, f"The only version here is {model.version}.")
        return model

    async def _answer(
        self, request: Request, route: str, work: Callable[[Model, bytes], Any]
    ) -> Response:
        """Read the body, do the work on another thread, and count how it went."""
        self._in_hand += 1
        try:
            with self._metrics.seconds.labels(route).time():
                if self._in_hand > limits.MOST_REQUESTS:
                    raise Refusal(503, f"{limits.MOST_REQUESTS} requests are waiting. Try again.")
                model, body = self._model_for(request), await _body_of(request)
                loop = asyncio.get_running_loop()
                response = await loop.run_in_executor(self._workers, _done, work, model, body)
        except Refusal as refusal:
            response = _error(refusal.status, str(refusal))
        finally:
            self._in_hand -= 1
        self._metrics.requests.labels(route, response.status_code).inc()
        return response


def _done(work: Callable[[Model, bytes], Any], model: Model, body: bytes) -> Response:
    try:
        answer = work(model, body)
        return answer if isinstance(answer, Response) else _json(answer)
    except Refusal as refusal:
        return _error(refusal.status, str(refusal))
    except Exception:
        logging.getLogger(__name__).exception("A request failed.")
        return _error(500, "The server failed on this request. Its log has the cause.")


async def _body_of(request: Request) -> bytes:
    too_long = f"The body is past the limit of {limits.MOST_BODY_BYTES / 1e6:g} MB."
    if int(request.headers.get("content-length", 0)) > limits.MOST_BODY_BYTES:
        raise Refusal(413, too_long)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limits.MOST_BODY_BYTES:
                    raise Refusal(413, too_long)
    except (TimeoutError, ClientDisconnect) as error:
        raise Refusal(408, f"The body must come within {limits.SECONDS_FOR_A_BODY} s.") from error
    return bytes(body)


async def _refused(request: Request, error: Refusal | HTTPException) -> Response:
    if isinstance(error, HTTPException):
        return _error(error.status_code, error.detail)
    return _error(error.status, str(error))


def _error(status: int, message: str) -> Response:
    response = _json({"error": message}, status)
    if status == 503:
        response.headers["Retry-After"] = "1"
    return response


def _json(content: Any, status: int = 200) -> Response:
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(json.dumps(content), status, headers, "application/json")
