"""The web page as an application: its screens, signing in, and errors."""

import os
import secrets
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CollectorRegistry
from starlette.exceptions import HTTPException

from backstory.core.errors import BackstoryError, Forbidden, NotFound, Outage
from backstory.daemon.client import Client
from backstory.server.guard import LOOPBACK, Guard, Policy
from backstory.server.ui import asking, memories, overview, rules, undoing, work
from backstory.server.ui.rendering import STATIC, lone_page, rendered
from backstory.server.ui.sessions import COOKIE, Sessions
from backstory.server.ui.view import Poster, SignedOut, Site, Text

NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
_STATUSES = {NotFound: 404, Forbidden: 403, Outage: 503}
_NO_PAGE = "There is no page at this address."
signing = APIRouter()


def web_page(site: Site) -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
    app.state.site, app.state.answers, app.state.undoings = site, asking.Answers(), undoing.Undoings()
    app.include_router(signing)
    for screens in (overview, work, memories, rules, asking, undoing):
        app.include_router(screens.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (BackstoryError, RequestValidationError, HTTPException, Exception):
        app.exception_handler(kind)(_explain)
    return app


def standalone(machine: Client, bank: str | None) -> tuple[Guard, str]:
    """Returns an app with only the web page, and the path that lets one browser in, once."""
    # A browser sends a cookie to every port of a host. Under a path that nobody can guess, it does not.
    path = f"/ui-{secrets.token_urlsafe(9)}"
    policy = Policy(hosts=LOOPBACK, stored=lambda _: None, operator_token=secrets.token_hex(32), ui_path=path)
    sessions = Sessions(policy, secrets.token_hex(32), machine)
    app = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
    app.mount(path, web_page(Site(machine, sessions, machine, bank or "", os.getcwd())))
    app.get("/")(lambda: _expired(404, ""))
    guard = Guard(app, policy, CollectorRegistry(), _expired)
    return guard, f"{path}/enter?{urlencode({'code': sessions.new_link()})}"


def _expired(status: int, reason: str) -> Response:
    if status not in (401, 404):
        return lone_page(status, "That did not work", reason)
    return lone_page(
        404, "This link has expired", "Run `backstory ui` in a terminal, and open the link that it prints."
    )


def outside(status: int, reason: str) -> Response:
    """Returns the error page that a browser gets at any address outside the web page."""
    is_unknown = status in (401, 404)
    return lone_page(
        status, "Not found" if is_unknown else "That did not work", _NO_PAGE if is_unknown else reason, "/"
    )


async def _explain(request: Request, error: Exception) -> Response:
    site: Site = request.app.state.site
    base = site.sessions.policy.ui_path
    # What was typed is given back, since the page that had it may be gone.
    typed = str((await request.form()).get("text", "")) if request.method == "POST" else ""
    if isinstance(error, SignedOut):
        wanted = f"{request.url.path}?{request.url.query}" if request.method == "GET" else ""
        return rendered(
            "sign_in", 401, base=base, wanted=wanted, is_local=bool(site.machine), problem=str(error), typed=typed
        )
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    if isinstance(error, HTTPException):
        status, message = error.status_code, _NO_PAGE
    elif isinstance(error, RequestValidationError):
        message = f"The value of “{error.errors()[0]['loc'][-1]}” is missing or not valid. Go back and try again."
    elif isinstance(error, BackstoryError):
        message = str(error)
    else:
        status, message = 500, "Backstory has met a fault of its own. The terminal that runs it has the details."
    title = "Not found" if status == 404 else "That did not work"
    return rendered("error", status, base=base, title=title, message=message, home=f"{base}/", typed=typed)


def _signed_in(request: Request, cookie: str, wanted: str = "") -> Response:
    sessions: Sessions = request.app.state.site.sessions
    home = f"{sessions.policy.ui_path}/"
    return sessions.set_cookie(
        request, RedirectResponse(wanted if wanted.startswith(home) else home, 303), COOKIE, cookie
    )


@signing.get("/enter")
def enter(request: Request, code: str) -> Response:
    sessions: Sessions = request.app.state.site.sessions
    own = request.cookies.get(COOKIE, "")
    if (cookie := sessions.by_link(code) or (own if sessions.access(own) else None)) is None:
        raise SignedOut("That link has been used, or is more than ten minutes old.")
    return _signed_in(request, cookie)


@signing.post("/sign-in")
def sign_in(request: Request, token: Text, wanted: Text = "") -> Response:
    if (cookie := request.app.state.site.sessions.by_token(token)) is None:
        raise SignedOut("That token is not valid.")
    return _signed_in(request, cookie, wanted)


@signing.post("/sign-out")
def sign_out(view: Poster) -> Response:
    view.site.sessions.end(view.request.cookies.get(COOKIE, ""))
    return _signed_in(view.request, "")
