"""Puts REST, MCP and the web page behind one guard."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from mcp.server.transport_security import TransportSecuritySettings
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import Route

from backstory import __version__
from backstory.core.access import Access, acting_as
from backstory.core.errors import BackstoryError, Conflict, Forbidden, NotFound, Outage
from backstory.daemon.tools import Reach
from backstory.server import mcp, wire
from backstory.server.guard import LARGEST_BODY, Guard, Policy, is_from_a_browser
from backstory.server.rest import banks, changes, contents, core, pages
from backstory.server.rest.common import Caller, Core
from backstory.server.ui.app import NO_TELEMETRY, outside, web_page
from backstory.server.ui.sessions import Sessions
from backstory.server.ui.view import Site
from backstory.server.wire import Json
from backstory.service.operations import Service

_STATUSES = {NotFound: 404, Conflict: 409, Forbidden: 403, Outage: 503}
monitoring = APIRouter(tags=["Monitoring"])


def application(service: Service, policy: Policy) -> Guard:
    signing_key = service.begin_serving()
    tools = mcp.Server(service, _reach)
    # The guard has checked Host and Origin. With no sessions, any replica can answer any call.
    unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    tools.streamable_http_app(stateless_http=True, transport_security=unchecked, max_request_body_size=LARGEST_BODY)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        async with tools.session_manager.run():
            yield

    app = FastAPI(
        title="Backstory",
        version=__version__,
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        telemetry=NO_TELEMETRY,
    )
    app.state.service, app.state.started, app.state.registry = service, time.monotonic(), CollectorRegistry()
    ProcessCollector(registry=app.state.registry)
    app.state.jobs = Gauge("backstory_jobs", "Background jobs.", ("status",), registry=app.state.registry)
    for router in (core.router, monitoring, banks.listing, contents.router, banks.router, pages.router, changes.router):
        app.include_router(router)
    app.router.routes.append(Route("/mcp", StreamableHTTPASGIApp(tools.session_manager), methods=["POST"]))
    app.get("/", include_in_schema=False)(lambda: RedirectResponse(f"{policy.ui_path}/"))
    app.mount(policy.ui_path, web_page(Site(service, Sessions(policy, signing_key, service))))
    app.exception_handler(BackstoryError)(_explain)
    app.exception_handler(RequestValidationError)(_refuse)
    app.exception_handler(404)(_not_found)
    return Guard(app, policy, app.state.registry, outside)


def _reach(request: Request, named: str | None) -> Reach:
    access: Access = request.state.access
    acting_as.set(access.name)  # A tool does not run in its request's task.
    only = access.banks[0] if len(access.banks) == 1 and not access.banks[0].endswith("*") else None
    bank = request.state.bank or named or request.headers.get("x-bank-id") or only or "default"
    if named not in (None, bank) or not access.reaches(bank):
        raise Forbidden("This token or address is not for that bank.")
    return Reach([bank], None if access.writes else "This token may only read.", access.name or None)


async def _explain(_request: Request, error: BackstoryError) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    return JSONResponse({"detail": str(error)}, status, {"Retry-After": "2"} if status == 503 else None)


async def _not_found(request: Request, error: HTTPException) -> Response:
    return outside(404, "") if is_from_a_browser(request.headers) else await http_exception_handler(request, error)


async def _refuse(_request: Request, error: RequestValidationError) -> Response:
    """Reports what is invalid without quoting the input, which may be huge or hold a secret."""
    return JSONResponse(
        {"detail": [{name: one[name] for name in ("type", "loc", "msg")} for one in error.errors()[:20]]}, 422
    )


@monitoring.get("/health")
@monitoring.get("/health/ready")
def health(service: Core) -> Json:
    began = time.perf_counter()
    try:
        service.has_bank("")
    except Outage:
        raise Outage("The database is not answering.") from None  # Anyone may ask, so it is not named.
    return {
        "status": "healthy",
        "database": "connected",
        "db_acquire_ms": round((time.perf_counter() - began) * 1000, 1),
    }


@monitoring.get("/health/live")
async def live(request: Request) -> Json:
    return {"status": "alive", "version": __version__, "uptime_seconds": time.monotonic() - request.app.state.started}


@monitoring.get("/version")
async def version(service: Core, caller: Caller) -> Json:
    token = {"name": caller.name, "writes": caller.writes}
    return wire.version(__version__, has_model=bool(service.health()["llm"])) | {"backstory_token": token}


@monitoring.get("/metrics", response_class=Response)
def metrics(service: Core, request: Request) -> Response:
    counts = service.job_counts()
    for status in ("pending", "processing", "failed"):
        request.app.state.jobs.labels(status).set(counts.get(status, 0))
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)
