"""Listing, exporting and erasing the people in a gallery."""

import base64
from typing import Any
from uuid import UUID

from sqlalchemy import Connection, func, select

from handid.errors import SampleNotFound, SubjectNotFound
from handid.gallery.store import REGIONS, advance, remove_samples
from handid.gallery.tables import AnyRow, audit, samples, subjects
from handid.gallery.vault import sample_place
from handid.service.callers import Caller, audited
from handid.service.context import Context, Gallery, find_gallery
from handid.service.recognition import of_subject

SAMPLE_FACTS = (samples.c.id, samples.c.kind, samples.c.quality, samples.c.created_at)


def _find(connection: Connection, gallery: Gallery, subject_id: str) -> AnyRow:
    subject = connection.execute(select(subjects).where(of_subject(gallery, subject_id))).first()
    if subject is None:
        raise SubjectNotFound("Nobody has this id in this gallery.")
    return subject


def _with_samples(connection: Connection, rows: list[AnyRow]) -> list[dict[str, Any]]:
    listed = {
        row.id: {"subject_id": row.subject_id, "metadata": row.metadata, "created_at": row.created_at, "samples": []}
        for row in rows
    }
    query = select(samples.c.subject, *SAMPLE_FACTS).where(samples.c.subject.in_(listed)).order_by(samples.c.revision)
    for sample in connection.execute(query).mappings():
        listed[sample["subject"]]["samples"].append({column.name: sample[column.name] for column in SAMPLE_FACTS})
    return list(listed.values())


def list_subjects(
    context: Context, caller: Caller, *, gallery: str, search: str, after: str, offset: int, limit: int
) -> dict[str, Any]:
    with audited(context, caller, "list_subjects", gallery=gallery), context.engine.connect() as connection:
        wanted = subjects.c.gallery == find_gallery(connection, gallery).id
        if search:
            wanted &= subjects.c.subject_id.icontains(search, autoescape=True)
        page = select(subjects).where(wanted, subjects.c.subject_id > after).order_by(subjects.c.subject_id)
        rows = list(connection.execute(page.offset(offset).limit(limit + 1)))
        return {
            "subjects": _with_samples(connection, rows[:limit]),
            "total": connection.scalar(select(func.count()).where(wanted)),
            "next": rows[limit - 1].subject_id if len(rows) > limit else None,
        }


def get_subject(context: Context, caller: Caller, *, gallery: str, subject_id: str) -> dict[str, Any]:
    with audited(context, caller, "get_subject", gallery=gallery), context.engine.connect() as connection:
        return _with_samples(connection, [_find(connection, find_gallery(connection, gallery), subject_id)])[0]


def export_subject(context: Context, caller: Caller, *, gallery: str, subject_id: str) -> dict[str, Any]:
    """Everything held about one person, decrypted."""
    with (
        audited(context, caller, "export_subject", gallery=gallery, subject_id=subject_id) as event,
        context.engine.begin() as connection,
    ):
        place = find_gallery(connection, gallery)
        (subject,) = _with_samples(connection, [_find(connection, place, subject_id)])
        for sample in subject["samples"]:
            which = samples.c.id == sample["id"]
            sealed = connection.execute(select(samples.c.regions).where(which)).scalar_one()
            regions = context.vault.open(
                sealed, sample_place(place.id, subject_id, sample["id"], sample["kind"]) + REGIONS
            )
            templates = context.stores[sample["kind"]].templates(connection, which).values()
            sample |= {
                "regions": base64.b64encode(regions).decode(),
                "template": base64.b64encode(b"".join(templates)).decode(),
            }
        events = select(audit).filter_by(gallery=gallery, subject_id=subject_id).order_by(audit.c.id)
        subject["events"] = connection.execute(events).mappings().all()
        event.record(connection)
        return subject


def delete_subject(
    context: Context, caller: Caller, *, gallery: str, subject_id: str, sample_id: UUID | None = None
) -> None:
    """Erase a subject, or one of their samples; with their last sample the subject goes too."""
    action = "delete_sample" if sample_id else "delete_subject"
    with (
        audited(context, caller, action, gallery=gallery, subject_id=subject_id, target=sample_id) as event,
        context.engine.begin() as connection,
    ):
        place = find_gallery(connection, gallery)
        advance(connection, place.id, 0)
        which = samples.c.subject == _find(connection, place, subject_id).id
        if not remove_samples(connection, place.id, which & (samples.c.id == sample_id) if sample_id else which):
            raise SampleNotFound("This subject has no such sample.")
        event.record(connection)
