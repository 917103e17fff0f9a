"""Which steps must be measured to give a set of numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from innerproduct.claims.load import Claim
from innerproduct.config.fields import Export
from innerproduct.results.numbers import split_path
from innerproduct.results.stored_comparison import FromSteps

COMPARISONS = "compare"
# These are worked out from every step's result.
FROM_ALL_STEPS = {*FromSteps.__annotations__, "series"}
DERIVED = {"comparisons", *FROM_ALL_STEPS}
FROM_THE_CHECKPOINT = {"identical_weights", "source"}


@dataclass(frozen=True)
class Needs:
    """Pairs of a step and a model. None stands for every one."""

    pairs: frozenset[tuple[str | None, str | None]]

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(self.pairs | other.pairs)

    def includes(self, step: str, model: str | None) -> bool:
        return not self.pairs.isdisjoint({(step, model), (step, None), (None, None)})


def needs_of_keys(keys: Iterable[str]) -> Needs:
    """Of every model. A key is a step's name, or one of DERIVED."""
    steps = (None if key in FROM_ALL_STEPS else COMPARISONS if key == "comparisons" else key for key in keys)
    return Needs(frozenset((step, None) for step in steps))


def needs_of_claims(claims: Iterable[Claim]) -> Needs:
    pairs = set[tuple[str | None, str | None]]()
    for claim in (claim for claim in claims if claim.understood):
        for number in filter(None, (claim.number, claim.plus)):
            pairs |= _pairs(number, claim.model, bool(claim.subject))
        if claim.dtype:
            pairs.add(("checkpoint", claim.model))
    return Needs(frozenset(pairs))


def needs_of_exports(exports: Mapping[str, Export]) -> Needs:
    each = (_pairs(export["number"], export.get("model"), "model" in export) for export in exports.values())
    return Needs(frozenset().union(*each))


def _pairs(number: str, model: str | None, of_a_model: bool) -> set[tuple[str | None, str | None]]:
    keys = [part["key"] or (part["name"] or "").strip('"') for part in split_path(number)] + ["", ""]
    if not of_a_model and keys[0] == "models":
        model, keys, of_a_model = keys[1], keys[2:], True
    if keys[0] in FROM_THE_CHECKPOINT:
        return {("checkpoint", model)}
    if of_a_model:
        return {(keys[0], model)}
    if FROM_ALL_STEPS & set(keys):
        return {(None, None)}
    return {(COMPARISONS if keys[0] == "comparisons" else keys[1], None)}
