"""Assembles the application."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from handid.api import admin_routes, matching_routes, problems, responses, status_routes, subject_routes
from handid.api.gate import Gate
from handid.api.processes import Processes
from handid.api.uploads import Intake
from handid.service.context import Context
from handid.service.upkeep import Readiness


async def _leave_to_gate(request: Request, error: Exception) -> Response:
    raise error


def create_app(context: Context, readiness: Readiness, processes: Processes) -> FastAPI:
    problem: dict[str, Any] = {
        "description": "A problem",
        "content": {problems.MEDIA_TYPE: {"schema": responses.Problem.model_json_schema()}},
    }
    app = FastAPI(
        title="handid",
        summary="Enroll, verify and identify people from a photo of a palm or a knuckle.",
        version=status_routes.VERSION,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": problem, "5XX": problem},
        exception_handlers={HTTPException: _leave_to_gate, RequestValidationError: _leave_to_gate},
        redirect_slashes=False,
    )
    app.state.context, app.state.readiness, app.state.processes = context, readiness, processes
    app.state.images = Intake(context.settings.threads, context.settings.queue, "image")
    app.state.archives = Intake(1, 4, "archive")
    app.add_middleware(Gate, context=context)
    for routes in (matching_routes, subject_routes, admin_routes, status_routes):
        app.include_router(routes.router)
    app.mount("/console", StaticFiles(directory=str(status_routes.CONSOLE)))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_swagger.resources"))))
    return app
