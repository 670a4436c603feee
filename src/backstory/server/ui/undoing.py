"""Taking back a removal or a change."""

from collections import OrderedDict
from collections.abc import Callable

from fastapi import APIRouter, Response

from backstory.core.errors import NotFound
from backstory.server.ui.view import Text, View, Writer

router = APIRouter()
KEPT = 50


class Undoings:
    """Keeps how to undo the latest changes. They hold erased words, so they are never written to a file."""

    def __init__(self) -> None:
        self._kept = OrderedDict[tuple[str, str, str], Callable[[], object]]()

    def keep(self, view: View, id: str, undo: Callable[[], object]) -> None:
        self._kept[key := (view.form_token, view.bank, id)] = undo
        self._kept.move_to_end(key)
        if len(self._kept) > KEPT:
            self._kept.popitem(last=False)

    def find(self, view: View, id: str) -> Callable[[], object] | None:
        return self._kept.get((view.form_token, view.bank, id))


def done(view: View, said: str, to: str, id: str, undo: Callable[[], object] | None) -> Response:
    """Redirects, and offers to undo. The second click of a double click has no `undo`, and gets the first one's."""
    undoings: Undoings = view.request.app.state.undoings
    if undo:
        undoings.keep(view, id, undo)
    offer = {"path": "undo", "label": "Undo", "fields": {"id": id}}
    return view.done(said, to, offer if undoings.find(view, id) else None)


@router.post("/undo")
def undo(view: Writer, id: Text) -> Response:
    undoings: Undoings = view.request.app.state.undoings
    if not (found := undoings.find(view, id)):
        raise NotFound("That can no longer be undone.")
    found()
    undoings.keep(view, id, lambda: None)  # The second click of a double click has nothing left to do.
    return view.done("It is as it was.", view.link(""))
