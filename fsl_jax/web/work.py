"""What the page is told of a pile, and how its requests change that pile."""

import secrets
import threading
from dataclasses import dataclass, field
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.labelling import Entry, OutOfDateError, Pile
from fsl_jax.reports.text import printable

QUEUE = 9
REMEMBERED = 1000  # requests, so that one that is sent again is not applied again

Json = dict[str, Any]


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
    applied: dict[str, list[Json]] = field(default_factory=dict)


def page_state(work: Work) -> Json:
    about = {"model": work.model, "labels": work.labels}
    if (pile := work.pile) is None:
        if work.failure:
            work.failure_seen.set()
        return about | {
            "embedding": {"done": work.done, "total": work.total},
            "problem": work.failure,
        }
    problem, guessing = None, False
    try:
        pile.refresh()
        guessing = pile.is_guessing  # first: the guesses that follow are then at least this new
    except InputError as error:
        problem = printable(str(error))
    counts = {label: {"user": by[0], "model": by[1]} for label, by in pile.counts().items()}
    nobody = {"user": 0, "model": 0}
    return about | {
        "version": pile.version,
        "guessing": guessing,
        "problem": problem,
        "images": len(pile.files),
        "classes": [
            {"label": label, "place": place, **counts[label]}
            for place, label in enumerate(pile.places)
            if label is not None
        ],
        "none": counts.get("", nobody),
        "skipped": len(pile.skipped()),
        "lost": len(pile.lost),
        "accuracy": pile.estimated_accuracy(),
        "queue": [shown(entry) for entry in pile.most_useful(QUEUE)],
    }


def shown(entry: Entry) -> Json:
    """`answer` is the user's own label, which a request names as what it has `seen`."""
    answer = entry.label if entry.labelled_by == "user" else None
    return entry._asdict() | {"path": printable(entry.path), "answer": answer}


def apply_once(work: Work, pile: Pile, request: Json) -> list[Json]:
    """What the request changed: each image, with its answer `before` and `after`."""
    if not isinstance(name := request.get("id"), str):
        raise InputError("a request needs an id")
    if name not in work.applied:
        pile.refresh()
        before = _applied(pile, request)
        now = {number: shown(pile.entry(number)) for number in before}
        work.applied[name] = [
            {"number": n, "path": now[n]["path"], "before": label, "after": now[n]["answer"]}
            for n, label in before.items()
        ]
        if len(work.applied) > REMEMBERED:
            del work.applied[next(iter(work.applied))]
    return work.applied[name]


def _applied(pile: Pile, request: Json) -> dict[int, str | None]:
    match request:
        case {"answers": [_, *_] as answers} if all(map(_is_answer, answers)):
            labels = {each["number"]: each["label"] for each in answers}
            gone = set(filter(None, labels.values())) - set(pile.classes)
            if gone and not request.get("create"):
                raise OutOfDateError(f"there is no class named {min(gone)} any more")
            return pile.answer(labels, seen={each["number"]: each["seen"] for each in answers})
        case {"rename": str(old), "to": str() | None as new, "seen": int(count)}:
            is_merge = new in pile.classes and new != old
            if pile.counts().get(old, (count,))[0] != count or is_merge != bool(
                request.get("merge")
            ):
                raise OutOfDateError("the classes have changed meanwhile")
            return pile.rename(old, new)
        case {"skip": int(number), "skipped": bool(skipped)}:
            pile.skip([number], skipped)
            return {}
    raise InputError("a request holds answers, a class to rename, or an image to skip")


def _is_answer(answer: Any) -> bool:
    match answer:
        case {"number": int(), "label": str() | None, "seen": str() | None}:
            return True
    return False
