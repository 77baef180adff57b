"""What the page is told of a pile, and how its requests change that pile."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fsl_jax.errors import InputError
from fsl_jax.labelling import Entry, OutOfDateError, Pile, UndoHistory
from fsl_jax.reports.text import printable

UPCOMING, A_PAGE = 9, 60  # images

Json = dict[str, Any]


class Receipt(NamedTuple):
    """What became of an act. `reopened` is an image that an undo has left without an answer."""

    status: int = 200
    message: str = ""
    reopened: int | None = None


@dataclass
class Tab:
    """What the server keeps for one tab of the browser.

    Attributes:
        reopened: The images whose answers it has undone, which it is asked about first.
        last_id: The number of its last act, whose `receipt` is given again if the reply was lost.
    """

    history: UndoHistory = field(default_factory=UndoHistory)
    reopened: list[int] = field(default_factory=list)
    last_id: int = 0
    receipt: Receipt = Receipt()  # noqa: RUF009 (it is immutable)


class Listing(NamedTuple):
    """A page of one class's images. A `label` of None lists the skipped ones.

    Attributes:
        place: The class's place among the classes, by which it is found after a renaming.
        start: The images that come before this page.
    """

    label: str | None
    place: int
    start: int


class Screen(NamedTuple):
    """What a tab has on its screen: the images that it shows or has selected, and any listing."""

    watched: Sequence[int] = ()
    listing: Listing | None = None


@dataclass
class Work:
    """`pile` is None while the pool is embedded, and for good if that ends in a `failure`."""

    model: str = ""
    labels: str = ""
    pile: Pile | None = None
    done: int = 0
    total: int = 0
    failure: str | None = None
    failure_seen: threading.Event = field(default_factory=threading.Event)
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    lock: threading.Lock = field(default_factory=threading.Lock)
    tabs: defaultdict[str, Tab] = field(default_factory=lambda: defaultdict(Tab))


def page_state(work: Work, tab: Tab, screen: Screen) -> Json:
    about = {"model": work.model, "labels": work.labels}
    if (pile := work.pile) is None:
        if work.failure:
            work.failure_seen.set()
        progress = {"done": work.done, "total": work.total}
        return about | {"embedding": progress, "problem": work.failure}
    problem, guessing = None, False
    try:
        pile.refresh()
        guessing = pile.is_guessing  # first: the guesses that follow are then at least this new
    except InputError as error:
        problem = printable(str(error))
    skipped = pile.skipped()
    passed_over = {entry.number for entry in skipped}

    def shown(entry: Entry) -> Json:
        """`answer` is the user's own label, which a request names as what it has `seen`."""
        answer = entry.label if entry.labelled_by == "user" else None
        is_open = answer is None and entry.number not in passed_over
        return entry._asdict() | {"path": printable(entry.path), "answer": answer, "open": is_open}

    reopened = [entry for entry in map(pile.entry, tab.reopened) if shown(entry)["open"]]
    tab.reopened = [entry.number for entry in reopened]
    upcoming = {each.number: shown(each) for each in [*reopened, *pile.most_useful(UPCOMING)]}
    counts = {label: {"user": by[0], "model": by[1]} for label, by in pile.counts().items()}
    listing = screen.listing and _page_of(pile, skipped, screen.listing)
    return about | {
        "version": pile.version,
        "guessing": guessing,
        "problem": problem,
        "notices": list(map(printable, pile.notices)),
        "images": len(pile.files),
        "classes": [
            {"label": label, "place": place, **counts[label]}
            for place, label in enumerate(pile.places)
            if label is not None
        ],
        "none": counts.get("", {"user": 0, "model": 0}),
        "skipped": len(skipped),
        "lost": len(pile.lost),
        "accuracy": pile.estimated_accuracy(),
        "canUndo": bool(tab.history.done),
        "canRedo": bool(tab.history.undone),
        "disagreement": [shown(entry) for equal in pile.disagreements()[:1] for entry in equal],
        "upcoming": list(upcoming.values())[:UPCOMING],
        "watched": {n: shown(pile.entry(n)) for n in screen.watched if 0 <= n < len(pile.files)},
        "listing": listing and listing | {"entries": list(map(shown, listing["entries"]))},
    }


def apply_once(pile: Pile, tab: Tab, number: int, act: Json) -> Receipt:
    """A tab numbers its acts, and sends one at a time until it has the reply."""
    if number > tab.last_id:
        pile.history = tab.history
        try:
            tab.receipt = _applied(pile, act)
        except InputError as error:
            status = 409 if isinstance(error, OutOfDateError) else 400
            tab.receipt = Receipt(status, str(error))
        tab.last_id = number
        if tab.receipt.reopened is not None:
            tab.reopened.insert(0, tab.receipt.reopened)
    return tab.receipt


def _applied(pile: Pile, act: Json) -> Receipt:
    pile.refresh()
    history = pile.history
    match act:
        case {"kind": "answer", "answers": [_, *_] as answers} if all(map(_is_answer, answers)):
            labels = {each["number"]: each["label"] for each in answers}
            gone = set(filter(None, labels.values())) - set(pile.classes)
            if gone and not act.get("create"):
                raise OutOfDateError(f"there is no class named {min(gone)} any more")
            pile.answer(labels, seen={each["number"]: each["seen"] for each in answers})
        case {"kind": "rename", "label": str(old), "to": str() | None as new, "seen": int(count)}:
            is_merge, said_merge = new in pile.classes and new != old, bool(act.get("merge"))
            if pile.counts().get(old, (count,))[0] != count or is_merge != said_merge:
                raise OutOfDateError("the classes were changed elsewhere")
            pile.rename(old, new)
        case {"kind": "skip", "number": int(number)}:
            pile.skip([number])
        case {"kind": "undo"}:
            if not (numbers := pile.undo()):
                return Receipt(message="Nothing to undo")
            reopened = numbers[0] if len(numbers) == 1 and numbers[0] < len(pile.files) else None
            return Receipt(message=f"Undone: {history.undone[-1].description}", reopened=reopened)
        case {"kind": "redo"}:
            redone = pile.redo() and f"Redone: {history.done[-1].description}"
            return Receipt(message=redone or "Nothing to redo")
        case _:
            raise InputError("an act is an answer, a rename, a skip, an undo or a redo")
    return Receipt(message=f"Saved: {history.done[-1].description}")


def _page_of(pile: Pile, skipped: list[Entry], listing: Listing) -> Json:
    label, place, start = listing
    if label and label not in pile.classes and 0 <= place < len(pile.places):
        label = pile.places[place] or label
    entries = skipped if label is None else pile.of_class(label)
    start = min(max(0, start), max(0, len(entries) - 1) // A_PAGE * A_PAGE)
    place = pile.places.index(label) if label in pile.classes else place
    page = {"entries": entries[start : start + A_PAGE], "total": len(entries), "size": A_PAGE}
    return {"label": label, "place": place, "start": start, **page}


def _is_answer(answer: Any) -> bool:
    match answer:
        case {"number": int(), "label": str() | None, "seen": str() | None}:
            return True
    return False
