"""What every screen is given: the visitor, the chosen bank, what they posted, and ways to answer."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self
from urllib.parse import urlencode

from fastapi import Depends, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from backstory.core.access import Access, acting_as, digest
from backstory.core.errors import BackstoryError, Forbidden, NotFound
from backstory.core.records import Memory, Scope
from backstory.daemon.client import Client
from backstory.server.ui.rendering import rendered
from backstory.server.ui.sessions import COOKIE, NEWS, Sessions
from backstory.service.operations import Service
from backstory.text.clean import clean, plain

Text = Annotated[str, Form()]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class SignedOut(BackstoryError):
    pass


class Unsaved(BackstoryError):
    def __init__(self, warning: str, typed: str) -> None:
        super().__init__(warning)
        self.typed = typed


@dataclass(frozen=True, slots=True)
class Site:
    service: Service
    sessions: Sessions
    machine: Client | None = None  # A server has no checkout and no agents of its own.
    project: str = ""  # The bank of the folder that it was started in, which may not exist yet.
    folder: str = ""  # That folder.


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    request: Request
    site: Site
    access: Access
    banks: list[str]  # Those that the visitor may see.
    scope: Scope  # What agents read there.
    bank: str  # Empty: there is none yet.
    form_token: str
    posted: Mapping[str, str] = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)  # By the field of the posted form.

    @property
    def service(self) -> Service:
        return self.site.service

    @property
    def base(self) -> str:
        return self.site.sessions.policy.ui_path

    @property
    def address(self) -> str:
        """Returns the address of this screen, to come back to."""
        return f"{self.request.url.path.removeprefix(f'{self.base}/')}?{self.request.url.query}"

    def link(self, path: str, /, **query: Any) -> str:
        given = {name: value for name, value in {"bank": self.bank, **query}.items() if value}
        return f"{self.base}/{path}?{urlencode(given)}"

    def bank_for(self, memory: Memory) -> str:
        """Returns the bank from which a memory opens, since a search may find one in another project."""
        return self.bank if memory.bank in self.scope.banks else memory.bank

    @property
    def cite(self) -> str:
        """Returns a link that opens whichever id is appended to it."""
        return f"{self.link('open')}&id="

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        sessions = self.site.sessions
        news = sessions.opened(NEWS, self.request.cookies.get(NEWS, ""))
        shared = {"view": self, "base": self.base, "link": self.link, "here": template, "news": news}
        page = rendered(template, 422 if self.problems else status, **shared, **values)
        return sessions.set_cookie(self.request, page, NEWS, "") if news else page

    def done(self, said: str, to: str, offer: Mapping[str, Any] | None = None) -> Response:
        """Redirects, so that reloading repeats nothing. It goes to the form's `back`, if there is one."""
        address = f"{self.base}/{back}" if (back := self.posted.get("back")) else to
        news = self.site.sessions.sealed(NEWS, {"said": said, "offer": offer})
        return self.site.sessions.set_cookie(self.request, RedirectResponse(address, 303), NEWS, news)

    def refusing(self, name: str, problem: BackstoryError | str) -> Self:
        warned = {"warned": problem.typed} if isinstance(problem, Unsaved) else {}
        return replace(self, problems={name: str(problem)}, posted={**self.posted, **warned})

    def check_nothing_is_lost(self, typed: str, current: str | None = None) -> None:
        """Warns once if the text is stale or will be cut. The form names its first text, and what was warned of."""
        is_stale = current is not None and self.posted.get("was") != digest(current) and clean(typed) != current
        is_cut = clean(typed) != plain(typed).strip() and self.posted.get("warned") != digest(plain(typed))
        said = [
            f"This was changed elsewhere after you opened it. It now reads: “{current}”" * is_stale,
            f"Secrets are left out, and so is all from <private> to </private> or to the end. This would be saved: "
            f"“{clean(typed)}”" * is_cut,
        ]
        if any(said):
            raise Unsaved(" ".join([*filter(None, said), "Save again to go ahead."]), digest(plain(typed)))


def _view(request: Request, bank: str = "") -> View:
    site: Site = request.app.state.site
    cookie = request.cookies.get(COOKIE, "")
    if (access := site.sessions.access(cookie)) is None:
        raise SignedOut
    banks = sorted(filter(access.reaches, {*site.service.bank_names(), site.project} - {""}))
    if bank and bank not in banks:
        raise NotFound(f"There is no bank {bank!r} that you may see. It may have been renamed or deleted.")
    bank = bank or site.project or _latest(site.service, access)
    scope = site.machine.scope_of(bank) if site.machine and bank else Scope(bank=bank, own=(bank,), shared=())
    token = site.sessions.form_token(cookie)
    return View(request=request, site=site, access=access, banks=banks, scope=scope, bank=bank, form_token=token)


def _latest(service: Service, access: Access) -> str:
    banks = sorted(service.banks(), key=lambda one: one.last_write_at or one.created_at, reverse=True)
    return next((one.name for one in banks if access.reaches(one.name)), "")


Viewer = Annotated[View, Depends(_view)]


async def _posting(request: Request, view: Viewer) -> View:
    posted = {name: str(value) for name, value in (await request.form()).items()}
    if not hmac.compare_digest(posted.get("form_token", "").encode(), view.form_token.encode()):
        raise Forbidden("This page is from an earlier session. Go back, reload it and try again.")
    acting_as.set(view.access.name)
    return replace(view, posted=posted)


Poster = Annotated[View, Depends(_posting)]


async def _writing(view: Poster) -> View:
    if not view.access.writes:
        raise Forbidden("Your token may only read.")
    if not view.bank:
        raise NotFound("There is no bank yet. The first memory makes one.")
    return view


Writer = Annotated[View, Depends(_writing)]
