"""Health, metrics, and the pages that browsers load."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from handid.api import responses
from handid.api.dependencies import AnyKey, Service
from handid.service import upkeep

router = APIRouter(tags=["Status"])
VERSION = version("handid")
CONSOLE = files("handid.api") / "console"
# Swagger UI styles its elements inline.
DOCS_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"


@router.get("/health", response_model=responses.Health)
def health(request: Request, context: Service) -> Any:
    """200 when this server is ready to match, else 503."""
    request.app.state.readiness.require()
    upkeep.catch_up(context)
    return {
        "status": "ok",
        "device": context.recogniser.device,
        "search_device": context.search_device,
        "version": VERSION,
        "reencoded": request.app.state.readiness.reencoded,
        "model_versions": {kind: matcher.model_version for kind, matcher in context.recogniser.matchers.items()},
    }


@router.get("/health/live")
async def live() -> dict[str, str]:
    """200 as long as the process answers, even while the database is away."""
    return {"status": "ok"}


@router.get("/key", response_model=responses.OwnKey)
async def own_key(caller: AnyKey) -> Any:
    """What the caller's key may do."""
    return caller


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(caller: AnyKey) -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
def console() -> Response:
    return HTMLResponse((CONSOLE / "index.html").read_bytes())


@router.get("/docs", include_in_schema=False)
def docs() -> Response:
    return HTMLResponse((CONSOLE / "docs.html").read_bytes(), headers={"Content-Security-Policy": DOCS_POLICY})
