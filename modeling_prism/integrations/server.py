"""The application of `prism serve`: its routes, its page and its OpenAPI description."""

from pathlib import Path
from typing import Any

import jinja2
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .. import __version__
from ..core.spans import is_span_scheme, split_tag
from ..inference.predictor import Predictor, answer_options, runner_of
from .predict_endpoint import MAX_BODY_BYTES, MAX_TEXTS, PredictEndpoint

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
_PAGE_CLASSES = 10  # how many of a classifier's classes the page shows, without --top-k


def create_app(
    predictor: Predictor,
    name: str,
    *,
    pretokenized: bool = False,
    top_k: int | None = None,
    min_score: float | None = None,
) -> ASGIApp:
    runner = runner_of(predictor)
    options = answer_options(predictor, top_k=top_k, min_score=min_score)
    predict = PredictEndpoint(runner, options, pretokenized=pretokenized)
    page_options = options
    if predictor.problem_type == "single_label_classification":
        page_options = options._replace(top_k=top_k or _PAGE_CLASSES)
    page = _render_page(predictor, name)

    api: FastAPI = FastAPIOffline(
        title="Word Prisms", version=__version__, description="One model, under `prism serve`.", redoc_url=None
    )
    page_predict = PredictEndpoint(runner, page_options, pretokenized=pretokenized)
    api.routes.append(Route("/predict", predict, methods=["POST"]))
    api.routes.append(Route("/page/predict", page_predict, methods=["POST"]))
    api.mount("/page", StaticFiles(directory=_PAGE / "static"))

    @api.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @api.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded."""
        return {"status": "ok", "engine": predictor.engine, "problem_type": predictor.problem_type}

    api.openapi()["paths"]["/predict"] = {"post": _describe_predict(runner.spec.takes_pairs)}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # The framework's middleware and routing would take about as long as the model does for a sentence.
        is_prediction = scope["type"] == "http" and scope["path"] == "/predict" and scope["method"] == "POST"
        await (predict if is_prediction else api)(scope, receive, send)

    return app


def _render_page(predictor: Predictor, name: str) -> str:
    runner = runner_of(predictor)
    finds_entities = runner.kind.per_word and is_span_scheme(predictor.labels)
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_PAGE), autoescape=True)
    return environment.get_template("index.html.jinja").render(
        name=name,
        noun=runner.kind.noun,
        engine=predictor.engine,
        takes_pairs=runner.spec.takes_pairs,
        per_word=runner.kind.per_word,
        entity_types=sorted({split_tag(label)[1] for label in predictor.labels} - {""}) if finds_entities else [],
    )


def _describe_predict(takes_pairs: bool) -> dict[str, Any]:
    """The OpenAPI operation, which FastAPI can't derive since the endpoint reads its body itself."""
    text = {"type": "string"}
    inputs = {
        "description": "A text or a list of texts. In a list, a tagger's text may be a list of words, and a pair is a "
        "list of two texts.",
        "anyOf": [
            text,
            {"type": "array", "maxItems": MAX_TEXTS, "items": {"anyOf": [text, {"type": "array", "items": text}]}},
        ],
    }
    body = {"type": "object", "properties": {"inputs": inputs}, "required": ["inputs"], "additionalProperties": False}
    example = {"inputs": [["A dog runs.", "An animal moves."]] if takes_pairs else "Ana flew to Oslo."}
    answers = {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}
    refusal = {"type": "object", "properties": {"detail": text}}

    def response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    return {
        "summary": "Predict",
        "operationId": "predict",
        "requestBody": {"required": True, "content": {"application/json": {"schema": body, "example": example}}},
        "responses": {
            "200": response(
                "An object for a text, or a list of objects for a list. A tagger gives `tokens`, `tags` and "
                "`entities`, a classifier `label` and `score`, a multi-label model `labels` and a regressor `value`.",
                answers,
            ),
            "400": response("The body is not JSON.", refusal),
            "413": response(f"The body has over {MAX_BODY_BYTES:,} bytes, or over {MAX_TEXTS:,} texts.", refusal),
            "422": response("The body is not what this model takes.", refusal),
        },
    }
