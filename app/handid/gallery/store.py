"""Writes and reads samples and their templates, encrypting on the way."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    and_,
    any_,
    cast,
    delete,
    select,
    text,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY, insert

from handid.capture.regions import Capture
from handid.errors import Tampered
from handid.gallery import stored_regions
from handid.gallery.tables import AnyRow, AnySelect, galleries, removals, samples, subjects, templates
from handid.gallery.vault import Vault, sample_place
from handid.matching.matcher import Matcher, Probe
from handid.names import Kind

log = logging.getLogger(__name__)
REGIONS, TEMPLATE, INDEX_CODE = b"regions", b"template ", b"index code "
PLACE = (samples.c.gallery, subjects.c.subject_id, samples.c.id, samples.c.kind)
WITH_REGIONS = select(*PLACE, samples.c.regions).join(subjects)


@dataclass(frozen=True)
class NewSample:
    id: UUID
    quality: int
    regions: bytes
    template: bytes
    index_code: bytes


def advance(connection: Connection, gallery: UUID, steps: int) -> int | None:
    """Lock the gallery for writing and raise its revision. Gives the new one, or None if the gallery is gone."""
    # An acknowledged write must survive a crash even where the server is set to risk that.
    connection.execute(
        text("SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'")
    )
    raised = update(galleries).where(galleries.c.id == gallery).values(revision=galleries.c.revision + steps)
    return connection.scalar(raised.returning(galleries.c.revision))  # type: ignore[no-any-return]


def remove_samples(connection: Connection, gallery: UUID, which: ColumnElement[bool]) -> int:
    """Delete samples with all that was made from them, and any subject left without one. Gives how many."""
    revision = advance(connection, gallery, 1)
    gone = connection.execute(
        delete(samples).where(samples.c.gallery == gallery, which).returning(samples.c.revision, samples.c.subject)
    ).all()
    if gone:
        connection.execute(
            insert(removals),
            [{"gallery": gallery, "revision": revision, "sample_revision": row.revision} for row in gone],
        )
        emptied = ~select(samples.c.id).where(samples.c.subject == subjects.c.id).exists()
        connection.execute(delete(subjects).where(subjects.c.id.in_({row.subject for row in gone}), emptied))
    return len(gone)


def among(revisions: Sequence[int]) -> ColumnElement[bool]:
    return samples.c.revision == any_(cast(revisions, ARRAY(BigInteger)))


class SampleStore:
    """The samples of one kind, as one model version sees them."""

    def __init__(self, vault: Vault, kind: Kind, matcher: Matcher) -> None:
        self._vault, self.kind, self.matcher = vault, kind, matcher
        self._version = matcher.model_version.encode()

    def add(self, connection: Connection, sample: NewSample, subject_id: str, **columns: Any) -> None:
        key, place = (
            self._vault.sealing_key(connection),
            sample_place(columns["gallery"], subject_id, sample.id, self.kind),
        )
        regions = self._vault.seal(key, sample.regions, place + REGIONS)
        connection.execute(
            insert(samples),
            {"id": sample.id, "kind": self.kind, "quality": sample.quality, "regions": regions, **columns},
        )
        self._add_template(connection, key, sample.id, place, sample.template, sample.index_code)

    def index_codes(self, connection: Connection, which: ColumnElement[bool]) -> Iterator[tuple[int, bytes]]:
        return self._opened(connection, self._select(templates.c.index_code, which), INDEX_CODE)

    def templates(self, connection: Connection, which: ColumnElement[bool]) -> Iterator[tuple[int, bytes]]:
        return self._opened(connection, self._select(templates.c.template, which), TEMPLATE)

    def outdated(self) -> AnySelect:
        """The ids of samples that have no template of this version."""
        return self._select(templates.c.sample, templates.c.sample.is_(None)).with_only_columns(samples.c.id)

    def reencode(self, connection: Connection, sample: UUID) -> None:
        # The lock keeps the sample from being deleted under the new template.
        query = WITH_REGIONS.where(samples.c.id == sample)
        key = self._vault.sealing_key(connection)
        if row := connection.execute(query.with_for_update(key_share=True, read=True, of=samples)).first():
            place, probe = sample_place(*row[:4]), self._probe(row)
            self._add_template(
                connection, key, sample, place, self.matcher.template(probe), self.matcher.index_code(probe)
            )

    def _probe(self, row: AnyRow) -> Probe:
        regions = self._vault.open(row.regions, sample_place(*row[:4]) + REGIONS)
        return self.matcher.probe(Capture(stored_regions.read(regions)))

    def _select(self, value: ColumnElement[Any], which: ColumnElement[bool]) -> AnySelect:
        current = and_(templates.c.sample == samples.c.id, templates.c.model_version == self.matcher.model_version)
        joined = samples.join(subjects).outerjoin(templates, current)
        return select(*PLACE, samples.c.revision, value).select_from(joined).where(samples.c.kind == self.kind, which)

    def _opened(self, connection: Connection, query: AnySelect, purpose: bytes) -> Iterator[tuple[int, bytes]]:
        """Each sample's revision and value. One that another release enrolled is encoded from its regions here."""
        for gallery, subject_id, sample, kind, revision, sealed in connection.execute(query).all():
            try:
                if sealed is not None:
                    place = sample_place(gallery, subject_id, sample, kind)
                    yield revision, self._vault.open(sealed, place + purpose + self._version)
                elif row := connection.execute(WITH_REGIONS.where(samples.c.id == sample)).first():
                    encode = self.matcher.template if purpose == TEMPLATE else self.matcher.index_code
                    yield revision, encode(self._probe(row))
            except Tampered:
                # One bad row must not lock everyone else out.
                log.error(
                    "Sample %s fails its integrity check and is not matched. Delete it, or restore a backup.", sample
                )

    def _add_template(
        self, connection: Connection, key: bytes, sample: UUID, place: bytes, template: bytes, code: bytes
    ) -> None:
        row = {
            "sample": sample,
            "model_version": self.matcher.model_version,
            "template": self._vault.seal(key, template, place + TEMPLATE + self._version),
            "index_code": self._vault.seal(key, code, place + INDEX_CODE + self._version),
        }
        connection.execute(insert(templates).on_conflict_do_nothing(), row)
