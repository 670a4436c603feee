"""What every request passes first: who it is from, what it may reach, and how big it is."""

import hmac
import json
import logging
import re
import time
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from fastapi.concurrency import run_in_threadpool
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from backstory.core.access import Access, acting_as, digest
from backstory.core.errors import Outage

log = logging.getLogger("backstory.requests")
LARGEST_BODY, DEEPEST, LONGEST_ADDRESS, MOST_AT_ONCE = 16_000_000, 32, 16_000, 128
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_BANK_IN_PATH = re.compile(r"(/v1/default/banks/|/mcp/)([^/]+)(.*)", re.DOTALL)
_ONLY_READS = re.compile(r"/memories/recall|/reflect|/changes/missing")
# The fields of this request that had no effect.
ignored: ContextVar[list[str]] = ContextVar("ignored")


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    hosts: Collection[str] | None  # None: any.
    stored: Callable[[str], Access | None]  # By a token's digest.
    operator_token: str | None = None
    open_to_all: bool = False
    ui_path: str = "/ui"

    def access_by(self, found: str) -> Access | None:
        if self.open_to_all or (self.operator_token and hmac.compare_digest(found, digest(self.operator_token))):
            return Access()
        return self.stored(found)


class Guard:
    def __init__(
        self, app: ASGIApp, policy: Policy, registry: CollectorRegistry, page: Callable[[int, str], ASGIApp]
    ) -> None:
        """`page` makes the response with which a browser is refused."""
        self._app, self._policy, self._page, self._in_hand = app, policy, page, 0
        self._count = Counter("backstory_requests", "Requests answered.", ("route", "status"), registry=registry)
        self._seconds = Histogram("backstory_request_seconds", "Time to answer.", ("route",), registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, status = time.perf_counter(), 500
        ignored.set([])

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                if names := sorted({quote(name[:60]) for name in ignored.get()})[:50]:
                    message["headers"] = [*message["headers"], (b"x-ignored-params", ",".join(names).encode())]
            await send(message)

        self._in_hand += 1
        try:
            await self._app(scope, await self._admitted(scope, receive), sending)
        except _Refusal as refusal:
            answer: ASGIApp = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            if is_from_a_browser(Headers(scope=scope)):
                answer = self._page(refusal.status_code, str(refusal.detail))
            await answer(scope, receive, sending)
        finally:
            self._in_hand -= 1
            # The route's pattern, never the address, which may hold a query or a one-time link.
            route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - began
            self._count.labels(route, status).inc()
            self._seconds.labels(route).observe(seconds)
            fields = {"method": scope["method"], "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            log.info("request", extra={"fields": fields})

    async def _admitted(self, scope: Scope, receive: Receive) -> Receive:
        headers, path = Headers(scope=scope), scope["path"]
        self._check_origin(headers)
        if path in ("/health", "/health/ready", "/health/live"):
            return receive
        if self._in_hand > MOST_AT_ONCE:
            raise _Refusal(503, "The server is busy. Try again in a moment.", {"Retry-After": "1"})
        address = scope["raw_path"] + scope["query_string"]
        if len(address) > LONGEST_ADDRESS or b"%00" in address:
            raise _Refusal(400, f"An address holds at most {LONGEST_ADDRESS:,} bytes, and no NUL.")
        # The web page has sessions of its own.
        if not (path == "/" or f"{path}/".startswith(f"{self._policy.ui_path}/")):
            _check_reach(scope, await self._access(headers))
        return await _checked_body(scope, headers, receive)

    def _check_origin(self, headers: Headers) -> None:
        """Refuses calls that a web page makes a browser send, to the server's name or one that the page controls."""
        try:
            host, origin = urlsplit(f"//{headers.get('host', '')}"), urlsplit(headers.get("origin", ""))
            foreign_host = self._policy.hosts is not None and host.hostname not in self._policy.hosts
        except ValueError:
            raise _Refusal(400, "The Host or Origin header is malformed.") from None
        if foreign_host:
            raise _Refusal(403, "This server does not go by that name. Start it with --allow-host NAME.")
        if "origin" in headers and origin.netloc != host.netloc:
            raise _Refusal(403, "Requests from other sites are refused.")

    async def _access(self, headers: Headers) -> Access:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            access = await run_in_threadpool(
                self._policy.access_by, digest(token.strip() if scheme.lower() == "bearer" else "")
            )
        except Outage as error:
            raise _Refusal(503, "The database is not answering.", {"Retry-After": "2"}) from error
        if access is None:
            raise _Refusal(401, "Send a valid token as `Authorization: Bearer TOKEN`.", {"WWW-Authenticate": "Bearer"})
        return access


def is_from_a_browser(headers: Headers) -> bool:
    return headers.get("accept", "").startswith("text/html") and "authorization" not in headers


@dataclass
class _Refusal(Exception):
    status_code: int
    detail: object
    headers: dict[str, str] | None = None


def _check_reach(scope: Scope, access: Access) -> None:
    """Checks the token on every route of a bank, so that a new route cannot miss it. MCP checks writes by tool."""
    state = scope.setdefault("state", {})
    state["access"], state["bank"] = access, None
    acting_as.set(access.name)
    if found := _BANK_IN_PATH.fullmatch(scope["raw_path"].decode("latin-1")):
        state["bank"], rest = unquote(found[2]), unquote(found[3])
        # A slash in a bank's name must not be taken for one in the path.
        scope["path"] = "/mcp" if found[1] == "/mcp/" else f"{found[1]}{quote(state['bank'], safe='')}{rest}"
        if not access.reaches(state["bank"]):
            raise _Refusal(403, "This token is not for that bank.")
        reads = scope["method"] == "GET" or (scope["method"] == "POST" and _ONLY_READS.fullmatch(rest))
        if not (access.writes or reads or found[1] == "/mcp/"):
            raise _Refusal(403, "This token may only read.")
    elif scope["path"] == "/mcp/":
        scope["path"] = "/mcp"
    elif _BANK_IN_PATH.fullmatch(scope["path"]):
        raise _Refusal(400, "Only a bank's or a document's name may be percent-encoded.")


async def _checked_body(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    too_big = _Refusal(413, f"A request holds at most {LARGEST_BODY:,} bytes. Send it in parts.")
    if int(headers.get("content-length") or 0) > LARGEST_BODY:
        raise too_big
    body, more = bytearray(), True
    while more:
        message = await receive()
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > LARGEST_BODY:
            raise too_big
    pending = [_storable(bytes(body)) if body and "json" in headers.get("content-type", "") else bytes(body)]
    scope["headers"] = [
        (name, b"%d" % len(pending[0]) if name == b"content-length" else value) for name, value in scope["headers"]
    ]

    async def replay() -> Message:
        return {"type": "http.request", "body": pending.pop()} if pending else await receive()

    return replay


def _storable(body: bytes) -> bytes:
    """Rids a JSON body of NULs and halves of emoji, which JSON can carry and a database cannot hold."""

    def checked(value: Any, depth: int) -> Any:
        if depth > DEEPEST:
            raise RecursionError
        if isinstance(value, dict):
            return {key.replace("\0", ""): checked(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [checked(item, depth + 1) for item in value]
        return value.replace("\0", "") if isinstance(value, str) else value

    try:
        return json.dumps(checked(json.loads(body), 0), ensure_ascii=False, allow_nan=False).encode(errors="replace")
    except RecursionError:
        raise _Refusal(400, f"JSON may be nested at most {DEEPEST} deep.") from None
    except ValueError as error:
        raise _Refusal(422, [{"type": "json_invalid", "loc": ["body"], "msg": f"Not valid JSON: {error}"}]) from None
