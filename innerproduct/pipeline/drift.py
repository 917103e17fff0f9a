"""How far each matrix of a revision has moved, read from the files one tensor at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from innerproduct.base.hashes import have_changed
from innerproduct.formats.protocol import Weights
from innerproduct.formats.registry import open_weights
from innerproduct.pipeline.depfile import Depfile
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import Source

VALUES_AT_ONCE = 2**20


def measure_drift(source: Source, earlier: dict[str, Source], key: str) -> Outcome:
    """`earlier` holds the revisions to measure from, by the name under which each change is stored."""
    weights = open_weights(source)
    matrices: dict[str, dict[str, float | None]] = {}
    not_finite = []
    for name, stored in weights.tensors.items():
        tensor = weights.read(name)
        if tensor.is_floating_point():
            if not all(part.isfinite().all() for part in _parts(tensor)):
                not_finite.append(name)
            if len(stored.shape) in (2, 3):  # three where experts are stacked
                matrices[name] = {}
    for label, reference in earlier.items():
        with _unless_vanished(reference, key):
            before = open_weights(reference)
            changes = {name: _relative_change(before, weights, name) for name in matrices}
            for name, change in changes.items() if not have_changed(reference.stamps) else ():
                matrices[name][label] = change
    return Outcome.of({"matrices": matrices, "not_finite": not_finite}, {})


@contextmanager
def _unless_vanished(reference: Source, key: str) -> Iterator[None]:
    """A trainer deletes its oldest checkpoint as it goes. The result then lacks a part, and is not used again."""
    try:
        yield
    except Exception:
        if not have_changed(reference.stamps):
            raise
    if have_changed(reference.stamps):
        Depfile(uncached=f"lost {reference.name}").save(key)


def _relative_change(before: Weights, after: Weights, name: str) -> float | None:
    """‖after − before‖ / ‖before‖, where the two can be set side by side."""
    if name not in before.tensors or before.tensors[name].shape != after.tensors[name].shape:
        return None
    moved = size = 0.0
    for old, new in zip(_parts(before.read(name)), _parts(after.read(name)), strict=True):
        moved += float((new - old).square().sum())
        size += float(old.square().sum())
    return math.sqrt(moved / size) if size else None if moved else 0.0


def _parts(tensor: Tensor) -> Iterator[Tensor]:
    return (part.double() for part in tensor.flatten().split(VALUES_AT_ONCE))
