"""Templates, and the headers that every page has."""

import secrets
from datetime import date, datetime
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from backstory.core.access import digest
from backstory.server.ui import markup
from backstory.text.terms import Sought

STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src {style}; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin", "Cache-Control": "no-store"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def _local(moment: date, shape: str = "%d %b %Y, %H:%M") -> str:
    here = moment.astimezone() if isinstance(moment, datetime) else moment
    return here.strftime(shape.replace("%d", str(here.day)))


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


_TEMPLATES.filters.update(local=_local, number="{:,}".format, counted=_counted, digest=digest)
_TEMPLATES.filters.update(
    markdown=markup.markdown, as_typed=markup.as_typed, direction=markup.direction, cited=markup.cited
)
_TEMPLATES.filters.update(verbatim=markup.verbatim, marked=markup.marked, sought=Sought)


def rendered(template: str, status: int = 200, style: str = "'self'", **values: Any) -> HTMLResponse:
    headers = _HEADERS | {"Content-Security-Policy": _POLICY.format(style=style)}
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status, headers)


def lone_page(status: int, title: str, message: str, home: str = "") -> HTMLResponse:
    """Renders an error for an address outside the web page. Its style is inline, as the page's path may be secret."""
    nonce, sheet = secrets.token_hex(16), Markup((STATIC / "style.css").read_text(encoding="utf-8"))
    values = {"title": title, "message": message, "home": home, "typed": "", "sheet": sheet, "nonce": nonce}
    return rendered("error", status, f"'nonce-{nonce}'", **values)
