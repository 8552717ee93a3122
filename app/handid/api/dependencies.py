"""What routes ask for: the service, and a caller of some role."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from handid.names import Role
from handid.service.callers import Caller, refuse
from handid.service.context import Context

BEARER = HTTPBearer(auto_error=False)  # only describes the header in /docs; the gate has checked it


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def _with_role(role: Role) -> Callable[..., Awaitable[Caller]]:
    async def caller(request: Request, _: Annotated[Any, Depends(BEARER)]) -> Caller:
        found: Caller = request.state.caller
        if not found.has(role):
            await run_in_threadpool(refuse, request.app.state.context, found, request.scope["route"].name, role)
        return found

    return caller


Service = Annotated[Context, Depends(_context)]
AnyKey = Annotated[Caller, Depends(_with_role("match"))]
EnrollKey = Annotated[Caller, Depends(_with_role("enroll"))]
AdminKey = Annotated[Caller, Depends(_with_role("admin"))]
