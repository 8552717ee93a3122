"""Writes and reads samples and their templates, encrypting on the way."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import (
    BigInteger,
    BindParameter,
    Column,
    ColumnElement,
    Connection,
    any_,
    cast,
    delete,
    exists,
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
REGIONS = b"regions"
PURPOSES = {"template": b"template ", "index_code": b"index code "}
PLACE = (samples.c.gallery, subjects.c.subject_id, samples.c.id, samples.c.kind)
WITH_REGIONS = select(*PLACE, samples.c.regions).join(subjects)


@dataclass(frozen=True)
class NewSample:
    id: UUID
    quality: int
    regions: bytes
    template: bytes
    index_code: bytes


def template_place(place: bytes, column: Column[Any], model_version: str) -> bytes:
    """What a value in the templates table is bound to, given its sample's place."""
    return place + PURPOSES[column.name] + model_version.encode()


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


def among(revisions: Sequence[int] | BindParameter[Any]) -> ColumnElement[bool]:
    return samples.c.revision == any_(cast(revisions, ARRAY(BigInteger)))


class SampleStore:
    """The samples of one kind, as one model version sees them."""

    def __init__(self, vault: Vault, kind: Kind, matcher: Matcher) -> None:
        self._vault, self.kind, self.matcher = vault, kind, matcher
        self._current = (templates.c.sample == samples.c.id) & (templates.c.model_version == matcher.model_version)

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

    def index_codes(self, connection: Connection, which: ColumnElement[bool]) -> dict[int, bytes]:
        """By revision. No network goes into them, so any model version's will do, and an upgrade can search at once."""
        return dict(self._opened(connection, templates.c.index_code, templates.c.sample == samples.c.id, which))

    def templates(self, connection: Connection, which: ColumnElement[bool]) -> dict[int, bytes]:
        """By revision."""
        return dict(self._opened(connection, templates.c.template, self._current, which))

    def outdated(self) -> AnySelect:
        """The ids of samples that have no template of this version."""
        return select(samples.c.id).where(samples.c.kind == self.kind, ~exists().where(self._current))

    def reencode(self, connection: Connection, sample: UUID) -> None:
        """Does nothing if another replica has done it."""
        query = WITH_REGIONS.where(samples.c.id == sample, ~exists().where(self._current))
        key = self._vault.sealing_key(connection)
        # The lock keeps the sample from being deleted under the new template.
        if row := connection.execute(query.with_for_update(key_share=True, read=True, of=samples)).first():
            place, probe = sample_place(*row[:4]), self._probe(row)
            self._add_template(
                connection, key, sample, place, self.matcher.template(probe), self.matcher.index_code(probe)
            )

    def _probe(self, row: AnyRow) -> Probe:
        regions = self._vault.open(row.regions, sample_place(*row[:4]) + REGIONS)
        return self.matcher.probe(Capture(stored_regions.read(regions)))

    def _opened(
        self, connection: Connection, column: Column[Any], usable: ColumnElement[bool], which: ColumnElement[bool]
    ) -> Iterator[tuple[int, bytes]]:
        """Each sample's revision and value. One with no `usable` row of templates is encoded from its regions."""
        query = select(*PLACE, samples.c.revision, templates.c.model_version, column)
        query = query.select_from(samples.join(subjects).outerjoin(templates, usable))
        for gallery, subject_id, sample, kind, revision, version, sealed in connection.execute(
            query.where(samples.c.kind == self.kind, which)
        ).all():
            try:
                if sealed is not None:
                    place = sample_place(gallery, subject_id, sample, kind)
                    yield revision, self._vault.open(sealed, template_place(place, column, version))
                elif row := connection.execute(WITH_REGIONS.where(samples.c.id == sample)).first():
                    encode = self.matcher.template if column is templates.c.template else self.matcher.index_code
                    yield revision, encode(self._probe(row))
            except Tampered:
                # One bad row must not lock everyone else out.
                log.error(
                    "Sample %s fails its integrity check and is not matched. Delete it, or restore a backup.", sample
                )

    def _add_template(
        self, connection: Connection, key: bytes, sample: UUID, place: bytes, template: bytes, code: bytes
    ) -> None:
        version = self.matcher.model_version
        sealed = {
            column.name: self._vault.seal(key, value, template_place(place, column, version))
            for column, value in ((templates.c.template, template), (templates.c.index_code, code))
        }
        row = {"sample": sample, "model_version": version, **sealed}
        connection.execute(insert(templates).on_conflict_do_nothing(), row)
