"""Verify and identify."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select

from handid.capture.quality import Quality
from handid.capture.sample import Sample
from handid.errors import ImageRefused, InvalidRequest, SubjectNotFound
from handid.gallery.store import SampleStore, among
from handid.gallery.tables import samples, subjects
from handid.matching.calibration import threshold
from handid.matching.matcher import Comparison, Probe, everyone
from handid.matching.template import Templates
from handid.names import Kind
from handid.service import pictures
from handid.service.callers import Caller, audited
from handid.service.context import Context, Gallery, find_gallery
from handid.service.search import search
from handid.service.throttle import Bucket

OWNERS = (
    select(samples.c.revision, subjects.c.subject_id)
    .join(subjects)
    .where(samples.c.gallery == bindparam("gallery"), among(bindparam("keys")))
)


@dataclass(frozen=True)
class Candidate:
    subject_id: str
    comparison: Comparison

    @property
    def shown(self) -> dict[str, Any]:
        return {"subject_id": self.subject_id, "score": self.comparison.score}


def of_subject(gallery: Gallery, subject_id: str) -> ColumnElement[bool]:
    return (subjects.c.gallery == gallery.id) & (subjects.c.subject_id == subject_id)  # type: ignore[no-any-return]


def stored(connection: Connection, store: SampleStore, which: ColumnElement[bool]) -> tuple[list[int], Templates]:
    """Samples straight from the database: their revisions and their templates."""
    found = store.templates(connection, which)
    return list(found), store.matcher.format.read(list(found.values()))


def by_subject(connection: Connection, gallery: Gallery, ranked: list[Comparison], count: int) -> list[Candidate]:
    """The best comparison of each of the first subjects. Asking the database drops anyone deleted meanwhile."""
    best: dict[str, Candidate] = {}
    for start in range(0, len(ranked), 4 * count):
        page = ranked[start : start + 4 * count]
        asked = {"gallery": gallery.id, "keys": [one.key for one in page]}
        owners = dict(connection.execute(OWNERS, asked).tuples().all())
        for comparison in page:
            if subject_id := owners.get(comparison.key):
                best.setdefault(subject_id, Candidate(subject_id, comparison))
        if len(best) >= count:
            break
    return list(best.values())[:count]


def _tightened(name: str, asked: float | None, allowed: float) -> float:
    if asked is not None and asked > allowed:
        raise InvalidRequest(f"`{name}` may only be tightened: this gallery allows at most {allowed:g}.")
    return asked or allowed


def _probe(context: Context, kind: Kind, sample: Sample) -> tuple[Probe, Quality]:
    capture, quality = context.recogniser.accept(kind, sample, enrolling=False)
    return context.recogniser.matchers[kind].probe(capture), quality


def _verdict(caller: Caller, best: Comparison | None, needed: float, quality: Quality, explain: bool) -> dict[str, Any]:
    match = best is not None and best.score >= needed
    # A failed score would tell a forger whether each change to a picture helps.
    told = best if match or caller.role != "match" else None
    explanation = pictures.agreement(told) if told and explain and caller.role != "match" else None
    return {
        "match": match,
        "score": told.score if told else None,
        "threshold": needed,
        **quality.described(),
        "explanation": explanation,
    }


def verify(
    context: Context,
    caller: Caller,
    *,
    subject_id: str,
    sample: Sample,
    kind: Kind,
    gallery: str,
    far: float | None,
    explain: bool,
) -> dict[str, Any]:
    store = context.stores[kind]
    failures = Bucket(caller, context.settings.failed_verifies_per_minute, "verify", gallery, subject_id)
    with audited(context, caller, "verify", gallery=gallery, subject_id=subject_id) as event:
        with context.autocommit.connect() as connection:
            place = find_gallery(connection, gallery)
            rate = _tightened("far", far, place.far)
            _, templates = stored(connection, store, of_subject(place, subject_id))
            if not len(templates):
                raise SubjectNotFound(
                    f"Nobody with this id has a sample of the kind {kind} in this gallery. Enroll them first."
                )
            failures.take(connection)
        try:
            probe, quality = _probe(context, kind, sample)
        except ImageRefused:
            with context.engine.begin() as connection:
                failures.refund(connection)  # nothing was compared, so nothing was guessed
            raise
        needed = threshold(rate, len(templates))
        verdict = _verdict(caller, store.matcher.rank(probe, everyone(templates), needed)[0], needed, quality, explain)
        with context.engine.begin() as connection:
            if verdict["match"]:
                failures.refund(connection)
            event.record(connection, "match" if verdict["match"] else "no_match")
        return verdict


def identify(
    context: Context,
    caller: Caller,
    *,
    sample: Sample,
    kind: Kind,
    gallery: str,
    top_k: int,
    fpir: float | None,
    explain: bool,
) -> dict[str, Any]:
    with audited(context, caller, "identify", gallery=gallery) as event:
        with context.autocommit.connect() as connection:
            place = find_gallery(connection, gallery)
            rate = _tightened("fpir", fpir, place.fpir)
            Bucket(caller, context.settings.identifies_per_minute, "identify").take(connection)
        probe, quality = _probe(context, kind, sample)
        candidates, count = search(context, place, kind)
        needed = threshold(rate, count)
        ranked = context.recogniser.matchers[kind].rank(probe, candidates, needed)
        with context.autocommit.connect() as connection:
            found = by_subject(connection, place, ranked, top_k)
            verdict = _verdict(caller, found[0].comparison if found else None, needed, quality, explain)
            event.subject_id = found[0].subject_id if verdict["match"] else None
            event.record(connection, "match" if verdict["match"] else "no_match")
    listed = [one.shown for one in found if caller.role != "match" or one.comparison.score >= needed]
    return {**verdict, "subject_id": event.subject_id, "candidates": listed}
