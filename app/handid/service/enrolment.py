"""Enroll, guarding against a stranger's hand under a known id and a known hand under a new one."""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from handid.capture.quality import Quality
from handid.capture.sample import Sample
from handid.errors import DifferentHand, DuplicateSubject, GalleryNotFound, HandidError, InvalidRequest
from handid.gallery import stored_regions
from handid.gallery.store import NewSample, advance
from handid.gallery.tables import samples, subjects
from handid.limits import MAX_IMAGES, MAX_SAMPLES_PER_SUBJECT
from handid.matching.calibration import threshold
from handid.matching.matcher import Comparison, Probe, everyone
from handid.names import Kind, is_3d
from handid.service.callers import Caller, audited
from handid.service.context import Context, Gallery, find_gallery
from handid.service.recognition import by_subject, of_subject, stored
from handid.service.search import search

NEAR_MISS_RATE = 0.01  # a score that so few strangers reach in the whole gallery is worth a person's look
MOST_NEAR_MISSES = 5


@dataclass(frozen=True)
class Enrolment:
    subject_id: str
    sample: Sample  # with several images, one sample of a 3D kind or one for each image of any other
    kind: Kind
    gallery: str
    metadata: dict[str, Any] | None = None
    new_hand: bool = False
    allow_duplicate: bool = False
    idempotency_key: str | None = None


@dataclass(frozen=True)
class _Prepared:
    probe: Probe
    quality: Quality
    sample: NewSample


def enroll(context: Context, caller: Caller, enrolment: Enrolment) -> dict[str, Any]:
    with audited(context, caller, "enroll", gallery=enrolment.gallery, subject_id=enrolment.subject_id) as event:
        attempt = _Attempt(context, caller, enrolment)
        with context.engine.connect() as connection:
            gallery = find_gallery(connection, enrolment.gallery)
            if earlier := attempt.earlier_answer(connection, gallery):
                return earlier
            own = list(
                connection.scalars(
                    select(samples.c.revision).join(subjects).where(of_subject(gallery, enrolment.subject_id))
                )
            )
        prepared = attempt.prepare()

        # The slow search runs before the gallery is locked; under the lock, only what was added meanwhile is checked.
        candidates, count = search(context, gallery, enrolment.kind, excluding=own)
        needed = threshold(gallery.fpir, count)
        alike = [found for one in prepared for found in attempt.matcher.rank(one.probe, candidates, needed)]
        with context.engine.begin() as connection:
            revision = advance(connection, gallery.id, len(prepared))
            if revision is None:
                raise GalleryNotFound("The gallery was deleted meanwhile.")
            if earlier := attempt.earlier_answer(connection, gallery):
                return earlier
            alike += attempt.among_newcomers(connection, gallery, prepared, needed)
            near_misses = attempt.guard_duplicates(connection, gallery, alike, count, needed)
            attempt.guard_same_hand(connection, gallery, prepared)
            attempt.write(connection, gallery, prepared, revision)
            event.record(connection)
        return {
            "subject_id": enrolment.subject_id,
            "samples": [{"id": one.sample.id, **one.quality.described()} for one in prepared],
            "possible_duplicates": near_misses,
        }


class _Attempt:
    def __init__(self, context: Context, caller: Caller, enrolment: Enrolment) -> None:
        self._context, self._asked = context, enrolment
        self._store = context.stores[enrolment.kind]
        self.matcher = self._store.matcher
        self._request = self._digest = None
        if enrolment.idempotency_key is not None:
            self._request = hashlib.sha256(repr((caller.key_id, enrolment.idempotency_key)).encode()).hexdigest()
            images = [hashlib.sha256(image).hexdigest() for image in enrolment.sample.images]
            content = [enrolment.idempotency_key, enrolment.subject_id, enrolment.kind, enrolment.metadata, images]
            self._digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def earlier_answer(self, connection: Connection, gallery: Gallery) -> dict[str, Any] | None:
        """What a first try with this Idempotency-Key stored."""
        if self._request is None:
            return None
        query = select(samples.c.id, samples.c.quality, samples.c.request_digest).order_by(samples.c.revision)
        rows = connection.execute(
            query.where(samples.c.request == self._request, samples.c.gallery == gallery.id)
        ).all()
        if rows and rows[0].request_digest != self._digest:
            raise InvalidRequest("This Idempotency-Key was used for a different enrolment. Use a new one.")
        listed = [{"id": row.id, "quality": row.quality, "advice": []} for row in rows]
        return (
            {"subject_id": self._asked.subject_id, "samples": listed, "possible_duplicates": [], "repeated": True}
            if rows
            else None
        )

    def prepare(self) -> list[_Prepared]:
        whole = self._asked.sample
        parts = [whole] if is_3d(self._asked.kind) else [replace(whole, images=[image]) for image in whole.images]
        if len(parts) > MAX_IMAGES:
            raise InvalidRequest(f"One request may enroll {MAX_IMAGES} images. Send the rest in another.")
        prepared = []
        for number, part in enumerate(parts):
            try:
                capture, quality = self._context.recogniser.accept(self._asked.kind, part, enrolling=True)
            except HandidError as error:
                raise self._about_image(error, number, len(parts)) from None
            probe = self.matcher.probe(capture)
            codes = self.matcher.template(probe), self.matcher.index_code(probe)
            prepared.append(
                _Prepared(
                    probe, quality, NewSample(uuid4(), quality.value, stored_regions.write(capture.regions), *codes)
                )
            )
        return prepared

    def among_newcomers(
        self, connection: Connection, gallery: Gallery, prepared: list[_Prepared], needed: float
    ) -> list[Comparison]:
        added = (samples.c.gallery == gallery.id) & (samples.c.revision > gallery.revision)
        revisions, templates = stored(
            connection, self._store, added & (subjects.c.subject_id != self._asked.subject_id)
        )
        ranked = [found for one in prepared for found in self.matcher.rank(one.probe, everyone(templates), needed)]
        return [replace(found, key=revisions[found.key]) for found in ranked]

    def guard_duplicates(
        self, connection: Connection, gallery: Gallery, alike: list[Comparison], count: int, needed: float
    ) -> list[dict[str, Any]]:
        """Refuse a hand that /identify would give to someone else, and list those that it nearly would."""
        worth_a_look = threshold(max(NEAR_MISS_RATE, gallery.fpir), count)
        close = sorted((found for found in alike if found.score >= worth_a_look), key=lambda found: -found.score)
        others = [
            one
            for one in by_subject(connection, gallery, close, MOST_NEAR_MISSES)
            if one.subject_id != self._asked.subject_id
        ]
        if others and others[0].comparison.score >= needed and not self._asked.allow_duplicate:
            raise DuplicateSubject(
                f"This hand is already enrolled as {others[0].subject_id!r}. Use that id, or set `allow_duplicate`.",
                **others[0].shown,
            )
        return [one.shown for one in others]

    def guard_same_hand(self, connection: Connection, gallery: Gallery, prepared: list[_Prepared]) -> None:
        """Each new image must match a stored one, or a new one that does. With none stored, the first sets the hand."""
        own = of_subject(gallery, self._asked.subject_id)
        if (
            connection.execute(select(func.count()).select_from(samples.join(subjects)).where(own)).scalar_one()
            + len(prepared)
            > MAX_SAMPLES_PER_SUBJECT
        ):
            raise InvalidRequest(f"A subject may hold {MAX_SAMPLES_PER_SUBJECT} samples. Delete some first.")
        if self._asked.new_hand:
            return
        known, waiting = list(self._store.templates(connection, own).values()), dict(enumerate(prepared))
        trusted = known or [waiting.pop(0).sample.template]
        needed = threshold(gallery.far, len(known) + len(prepared) - 1)
        while waiting:
            templates = everyone(self.matcher.format.read(trusted))
            matching = [
                number
                for number, one in waiting.items()
                if self.matcher.rank(one.probe, templates, needed)[0].score >= needed
            ]
            if not matching:
                advice = "It does not match this subject's other images. If it is their other hand, set `new_hand`."
                raise self._about_image(DifferentHand(advice), min(waiting), len(prepared))
            trusted = [waiting.pop(number).sample.template for number in matching]

    def write(self, connection: Connection, gallery: Gallery, prepared: list[_Prepared], last_revision: int) -> None:
        asked = self._asked
        upsert = insert(subjects).values(
            id=uuid4(), gallery=gallery.id, subject_id=asked.subject_id, metadata=asked.metadata or {}
        )
        kept = subjects.c.metadata if asked.metadata is None else upsert.excluded.metadata
        upsert = upsert.on_conflict_do_update(index_elements=["gallery", "subject_id"], set_={"metadata": kept})
        shared = {
            "subject": connection.scalar(upsert.returning(subjects.c.id)),
            "gallery": gallery.id,
            "request": self._request,
            "request_digest": self._digest,
        }
        for revision, one in enumerate(prepared, last_revision - len(prepared) + 1):
            self._store.add(connection, one.sample, asked.subject_id, revision=revision, **shared)

    @staticmethod
    def _about_image(error: HandidError, number: int, count: int) -> HandidError:
        return type(error)(
            f"Image {number + 1}: {error.detail}" if count > 1 else error.detail, **error.fields, image=number
        )
