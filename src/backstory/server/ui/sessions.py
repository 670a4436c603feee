"""Who may see the web page: a signed cookie that stands for a token, so that any replica can check it."""

import hmac
import json
import secrets
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Any

from fastapi import Request, Response

from backstory.core.access import Access, digest
from backstory.server.guard import Policy
from backstory.service.operations import Service

COOKIE, NEWS = "backstory_session", "backstory_news"
SESSION_SECONDS, LINK_SECONDS, NEWS_SECONDS = 7 * 86_400, 600, 60


class Sessions:
    def __init__(self, policy: Policy, key: str, service: Service) -> None:
        self.policy, self._key, self._service = policy, key.encode(), service
        self._links: dict[str, float] = {}

    def new_link(self) -> str:
        code = secrets.token_urlsafe(24)
        self._links[digest(code)] = time.time() + LINK_SECONDS
        return code

    def by_link(self, code: str) -> str | None:
        """Spends a one-time link, and returns a session cookie if the link was good."""
        is_good = self._links.pop(digest(code), 0) > time.time()
        return self.by_token(self.policy.operator_token or "") if is_good else None

    def by_token(self, token: str) -> str | None:
        claim = [digest(token.strip()), int(time.time()) + SESSION_SECONDS, secrets.token_hex(8)]
        return self.sealed(COOKIE, claim) if self.policy.access_by(digest(token.strip())) else None

    def access(self, cookie: str) -> Access | None:
        """Returns what a cookie allows. The token is looked up each time, so revoking it ends its sessions."""
        token_digest, ends, session = self.opened(COOKIE, cookie) or ("", 0, "")
        if ends > time.time() and not self._service.has_session_ended(session):
            return self.policy.access_by(token_digest)
        return Access() if self.policy.open_to_all else None

    def end(self, cookie: str) -> None:
        """Ends the session for every copy of the cookie."""
        if claim := self.opened(COOKIE, cookie):
            self._service.end_session(claim[2])

    def form_token(self, cookie: str) -> str:
        return self._signed(f"form {cookie}")

    def sealed(self, name: str, value: Any) -> str:
        text = urlsafe_b64encode(json.dumps(value, ensure_ascii=False).encode(errors="replace")).decode().rstrip("=")
        return f"{text}.{self._signed(f'{name} {text}')}"

    def opened(self, name: str, cookie: str) -> Any:
        """Returns a cookie's content, or None unless it was sealed here under that name."""
        text, _, signature = cookie.rpartition(".")
        is_ours = cookie.isascii() and hmac.compare_digest(signature, self._signed(f"{name} {text}"))
        return json.loads(urlsafe_b64decode(f"{text}==")) if is_ours else None

    def set_cookie(self, request: Request, response: Response, name: str, value: str) -> Response:
        """Sets a cookie, or removes it if the value is empty."""
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        seconds = (SESSION_SECONDS if name == COOKIE else NEWS_SECONDS) if value else 0
        path = self.policy.ui_path
        response.set_cookie(name, value, seconds, path=path, secure=secure, httponly=True, samesite="strict")
        return response

    def _signed(self, claim: str) -> str:
        return hmac.new(self._key, claim.encode(errors="replace"), "sha256").hexdigest()
