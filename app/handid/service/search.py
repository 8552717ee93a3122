"""Gets the templates that a probe is to be compared with from the index, which may be in another process."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from handid.arrays import Array
from handid.features.short_code import Query
from handid.gallery.index import COMPARED_IN_FULL, Index
from handid.matching.matcher import Candidates
from handid.matching.template import Templates
from handid.names import Kind
from handid.pipeline.kinds import RECIPES
from handid.service.context import Context, Gallery
from handid.timing import stage


@stage("search")
def search(context: Context, gallery: Gallery, kind: Kind, excluding: Sequence[int] = ()) -> tuple[Candidates, int]:
    """A search of the samples as they are at the gallery's revision or later, and how many they are."""

    def ask(method: Callable[..., Any], *arguments: Any) -> Any:
        return context.beside_indexes(partial(_on_index, gallery.id, kind, method, (gallery.revision, *arguments)))

    def stacked(found: dict[int, bytes]) -> tuple[Array, Templates]:
        keys = [key for key in found if key not in excluding]
        return np.array(keys, np.int64), context.stores[kind].matcher.format.read([found[key] for key in keys])

    @stage("search")
    def nearest(query: Callable[[], Query]) -> tuple[Array, Templates]:
        return stacked(ask(Index.nearest, query(), RECIPES[kind].shortlisted + len(excluding)))

    count, found = ask(Index.survey)
    if count > COMPARED_IN_FULL:
        return nearest, count
    everyone = stacked(found)
    return lambda query: everyone, count


def _on_index(gallery: UUID, kind: Kind, method: Callable[..., Any], arguments: Sequence[Any], context: Context) -> Any:
    return method(context.index(gallery, kind), *arguments)
