"""Makes any number of strangers from the regions of a few real ones, and stores them in a gallery.

Each is half of one warped donor and half of another whose lines are much alike, so that they join up.
Only templates and index codes are made, not regions.
"""

import os
from dataclasses import replace
from uuid import UUID

import cv2
import numpy as np
from sqlalchemy import text

from handid.capture.directions import DIRECTIONS
from handid.capture.geometry import grid
from handid.capture.regions import Capture
from handid.features.codes import STEP, CodeMap
from handid.features.short_code import BITS, places_sampled
from handid.gallery.store import advance, template_place
from handid.gallery.tables import templates
from handid.gallery.vault import sample_place
from handid.parallel import on_all_cores
from handid.training.texture import smooth_noise

WARPED_DONORS, PARTNERS, CUTS = 2000, 100, 12


def warped(rng, region):
    """The mask stays put, and the warp is slight: with less skin or a stronger warp, they score below real people."""
    size = region.mask.shape
    middle = np.float32(size[::-1]) / 2
    bend = 0.75 * np.dstack([smooth_noise(rng, size, 48), smooth_noise(rng, size, 48)])
    source = np.float32((grid(*size) - middle) @ (np.eye(2) + rng.normal(0, 0.0075, (2, 2))) + middle + bend)
    pixels = cv2.remap(region.colour, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return replace(region, pixels=pixels)


class Distractors:
    def __init__(self, matcher, donors):
        def encoded(number):
            rng, donor = np.random.default_rng(number), donors[number % len(donors)]
            probe = matcher.probe(Capture([warped(rng, region) for region in donor.regions]))
            return np.frombuffer(matcher.template(probe) + matcher.index_code(probe), np.uint8)

        self.matcher, self.rng = matcher, np.random.default_rng(0)
        self.donors = np.array(list(on_all_cores(encoded, range(WARPED_DONORS))))
        codes = np.unpackbits(self.donors[:, -BITS // 8 :], axis=1) - np.float32(0.5)
        self.alike = np.argsort(-codes @ codes.T)[:, :PARTNERS]
        self.halves = np.array([self.half(number % 2, self.rng.uniform(0.4, 0.6)) for number in range(CUTS)])

    def half(self, axis, share):
        """The bits of a template and its index code that lie on one side of a straight cut."""
        maps = []
        for part in self.matcher.parts:
            steps = np.indices(np.array(part.shape.padded[::-1]) // STEP)[axis] - part.shape.margin // STEP
            side = steps < share * (part.shape.height, part.shape.width)[axis] // STEP
            words = np.repeat(side[None] * ~np.uint64(0), len(part.layers), axis=0)
            maps.append(CodeMap(words, side, part.shape.margin // STEP))
        counts = [len(places) for places in places_sampled(self.matcher.parts[0].shape)]
        bits = (np.indices(counts)[axis] < share * counts[axis]).repeat(DIRECTIONS)
        code = np.packbits(np.pad(bits, (0, BITS - len(bits))))
        return np.r_[np.frombuffer(self.matcher.format.write(maps, True), np.uint8), code]

    def make(self, count):
        """Templates, and index codes."""
        chosen = self.rng.integers(len(self.donors), size=count)
        first, second = self.donors[[chosen, self.alike[chosen, self.rng.integers(PARTNERS, size=count)]]]
        half = self.halves[self.rng.integers(CUTS, size=count)]
        return np.split(first & half | second & ~half, [-BITS // 8], axis=1)

    def store(self, context, gallery, kind, count):
        vault, version = context.vault, self.matcher.model_version
        with context.engine.begin() as connection:
            connection.execute(text("SET LOCAL session_replication_role = replica"))  # skips the foreign keys' checks
            last, key = advance(connection, gallery, count), vault.sealing_key(connection)
            rows = {"subjects (id, gallery, subject_id, metadata)": [],
                    "samples (id, subject, gallery, revision, kind, quality, regions)": [],
                    "templates (sample, model_version, template, index_code)": []}  # fmt: skip
            for revision, *values in zip(range(last - count + 1, last + 1), *self.make(count), strict=True):
                subject, sample, name = UUID(bytes=os.urandom(16)), UUID(bytes=os.urandom(16)), f"distractor {revision}"
                place = sample_place(gallery, name, sample, kind)
                sealed = (
                    vault.seal(key, value.tobytes(), template_place(place, column, version))
                    for column, value in zip((templates.c.template, templates.c.index_code), values, strict=True)
                )
                made = (
                    (subject, gallery, name, {}),
                    (sample, subject, gallery, revision, kind, 0, b""),
                    (sample, version, *sealed),
                )
                for table, row in zip(rows.values(), made, strict=True):
                    table.append(row)
            types = "uuid uuid text json", "uuid uuid uuid int8 text int4 bytea", "uuid text bytea bytea"
            for (table, values), names in zip(rows.items(), types, strict=True):
                with connection.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
                    copy.set_types(names.split())
                    for row in values:
                        copy.write_row(row)
