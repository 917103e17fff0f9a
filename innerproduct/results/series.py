"""A series of revisions as numbers.json holds it: each tracked number by step, and what follows from those."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from innerproduct.base.errors import UserError
from innerproduct.base.paths import series_folder
from innerproduct.base.tables import to_csv
from innerproduct.results.numbers import NoResult, leaves, look_up, split_path
from innerproduct.results.outcome import Outcome, plain
from innerproduct.results.stored import Measurements, ModelResults
from innerproduct.results.stored_series import (
    Checkpoint,
    Drift,
    Frozen,
    Gap,
    Jump,
    Jumped,
    Logged,
    MatrixDrift,
    Move,
    NotFinite,
    Point,
    SeriesSummary,
    Tracked,
    Untracked,
)
from innerproduct.sources.source import UNAVAILABLE

VANISHED = "its files were deleted or changed during the run"
NAMED_STEP = re.compile(r"(?<![a-z])(?:steps?|checkpoint|ckpt|iter)[-_]?([0-9]+)(?![0-9a-z])", re.IGNORECASE)
LONE_NUMBER = re.compile(r"(?![0-9a-f]{40}$)[^0-9]*([0-9]+)(?:[^0-9a-z][^0-9]*)?", re.IGNORECASE)
# A matrix jumps where it moves this many times as far as in the median of the nearest intervals, of equal length.
JUMP, NEAREST = 5, 3
# Steps are spaced logarithmically where the longest interval is this many times the first.
LOG_SPACING = 20


@dataclass(frozen=True)
class Revision:
    model: str
    revision: str
    step: int | None
    matrices: str | None = None  # the entry that says how far each moved


@dataclass(frozen=True)
class Series:
    name: str
    revisions: list[Revision]
    track: dict[str, bool]  # for each number's name, whether it must lead somewhere
    logged: list[Logged] = field(default_factory=list)


def step_in(revision: str) -> int | None:
    """The whole number in a revision's name. Of several, the one that is called a step."""
    found = NAMED_STEP.search(revision) or LONE_NUMBER.fullmatch(revision)
    return int(found[1]) if found else None


def in_order(revisions: list[Revision]) -> list[Revision]:
    return sorted(revisions, key=lambda each: each.step or 0) if _have_steps(revisions) else revisions


def summarise(series: Series, models: dict[str, ModelResults], matrices: dict[str, Outcome]) -> SeriesSummary:
    """`matrices` holds the outcome of each revision's entry, by model."""
    reasons = {each.model: _why_left_out(models[each.model], matrices.get(each.model)) for each in series.revisions}
    kept = [each for each in series.revisions if not reasons[each.model]]
    tracked = {number: _track(number, needed, kept, models) for number, needed in series.track.items()}
    summary: SeriesSummary = {
        "revisions": [Checkpoint(model=each.model, revision=each.revision, step=each.step) for each in kept],
        "left_out": [
            Gap(revision=each.revision, reason=why) for each in series.revisions if (why := reasons[each.model])
        ],
        "axis": _axis(kept),
        "tracked": [found for found in tracked.values() if not isinstance(found, str)],
        "untracked": [Untracked(number=number, reason=why) for number, why in tracked.items() if isinstance(why, str)],
        "logged": series.logged,
        **_matrices(series.revisions, kept, matrices),
    }
    return plain(summary)


def followed(numbers: Measurements) -> list[str]:
    """The models that the report follows: of a series only its last revision, and any that is compared."""
    series = numbers.get("series", {})
    shown = {each["model"] for run in series.values() for each in run["revisions"][-1:]}
    shown |= {name for comparison in numbers["comparisons"] for name in (comparison["a"], comparison["b"])}
    in_series = {name for name, run in series.items() if run["revisions"]}
    return [
        name for name, model in numbers["models"].items() if name in shown or model["source"]["series"] not in in_series
    ]


def tables(numbers: Measurements) -> dict[str, bytes]:
    """By their paths under results/."""
    files = {}
    for name, run in numbers.get("series", {}).items():
        values, moves = [], []
        for at, each in enumerate(run["revisions"]):
            place = {"revision": each["revision"], "step": each["step"]}
            values += [place | {"number": line["number"], "value": line["values"][at]} for line in run["tracked"]]
            moves += [
                place
                | {"tensor": matrix["tensor"]}
                | {"from_previous": matrix["from_previous"][at], "from_first": matrix["from_first"][at]}
                for matrix in run["matrices"]
            ]
        findings = {key: value for key, value in run.items() if key in ("tracked", "frozen", "jumps", "not_finite")}
        stated = [{"number": path, "value": value} for path, value in leaves(findings) if ".values[" not in path]
        files[f"{series_folder(name)}/series.csv"] = to_csv(values, ["revision", "step", "number", "value"])
        files[f"{series_folder(name)}/matrices.csv"] = to_csv(
            moves, ["revision", "step", "tensor", "from_previous", "from_first"]
        )
        files[f"{series_folder(name)}/findings.csv"] = to_csv(stated)
    return {path: text.encode() for path, text in files.items()}


def _have_steps(revisions: list[Revision]) -> bool:
    """Two stages of one run may each count from 0, and then the steps do not give the order."""
    return len({each.step for each in revisions} - {None}) == len(revisions)


def _axis(revisions: list[Revision]) -> str:
    if not _have_steps(revisions):
        return "order"
    lengths = _lengths(revisions)
    return "log" if len(lengths) > 1 and max(lengths) >= LOG_SPACING * lengths[0] else "linear"


def _lengths(revisions: list[Revision]) -> list[int]:
    """Of each interval, in steps where those are known."""
    stepped = _have_steps(revisions)
    return [(b.step or 0) - (a.step or 0) if stepped else 1 for a, b in pairwise(revisions)]


def _why_left_out(model: ModelResults, matrices: Outcome | None) -> str | None:
    if model["status"] == UNAVAILABLE:
        return model["source"]["reason"]
    return VANISHED if Outcome(skipped=VANISHED).stored() in (*model.values(), matrices and matrices.stored()) else None


def _track(number: str, needed: bool, revisions: list[Revision], models: dict[str, ModelResults]) -> Tracked | str:
    """Or why no revision has that number."""
    found: list[float | str] = []
    mistakes = []
    for each in revisions:
        try:
            found.append(_value(models[each.model], number))
        except NoResult as why:
            found.append(str(why))
        except UserError as mistake:
            found.append("its result has no such number")
            mistakes.append(mistake)
    by_revision = [(each.revision, value) for each, value in zip(revisions, found, strict=True)]
    points = [Point(revision=name, value=value) for name, value in by_revision if not isinstance(value, str)]
    if not points:
        if needed and mistakes:
            raise UserError(f"track: {mistakes[-1]}")
        return str(found[-1]) if found else "every revision is left out"
    moves = [
        Move(start=a["revision"], end=b["revision"], change=b["value"] - a["value"])
        for a, b in pairwise(points)
        if a["value"] != b["value"]
    ]
    overall = points[-1]["value"] - points[0]["value"]
    # One that ends where it began is taken to have set out the way of its first move.
    back = [move for move in moves if (move["change"] > 0) != ((overall or moves[0]["change"]) > 0)]
    return Tracked(
        number=number,
        values=[None if isinstance(value, str) else value for value in found],
        gaps=[Gap(revision=name, reason=why) for name, why in by_revision if isinstance(why, str)],
        first=points[0],
        last=points[-1],
        direction=None if len(points) == 1 else "rose" if overall > 0 else "fell" if overall < 0 else "level",
        largest_move=_largest(moves),
        went_back=len(back),
        largest_move_back=_largest(back),
        findings={
            "one_value": len(points) == 1,
            "constant": len(points) > 1 and not moves,
            "moved": bool(moves),
            "went_back": bool(back),
            "never_back": bool(moves) and not back,
        },
    )


def _value(model: ModelResults, number: str) -> float:
    if split_path(number)[0]["key"] not in model:
        raise NoResult("its step was not run")
    value = look_up(model, number)
    if value is None:
        raise NoResult("it is not finite, or does not apply")
    if not isinstance(value, int | float):
        raise UserError(
            f"{number} is not one number. `innerproduct names {number.partition('[')[0]}` lists those in it."
        )
    return int(value) if isinstance(value, bool) else value


def _largest(moves: list[Move]) -> Move | None:
    return max(moves, key=lambda move: abs(move["change"]), default=None)


def _matrices(planned: list[Revision], kept: list[Revision], outcomes: dict[str, Outcome]) -> Drift:
    """A change that was measured from a revision which is now left out is not given."""
    measured = [outcomes.get(each.model, Outcome(skipped="it has no weights")) for each in kept]
    rows = [outcome.numbers.get("matrices", {}) for outcome in measured]
    with_weights = [each for each in planned if each.matrices]
    follows_kept = {b.model for a, b in pairwise(with_weights) if a in kept}
    has_first = bool(with_weights) and with_weights[0] in kept
    matrices: list[MatrixDrift] = [
        {
            "tensor": tensor,
            "from_previous": [
                row.get(tensor, {}).get("previous") if each.model in follows_kept else None
                for each, row in zip(kept, rows, strict=True)
            ],
            "from_first": [row.get(tensor, {}).get("first") if has_first else None for row in rows],
        }
        for tensor in sorted({tensor for row in rows for tensor in row}, key=_by_block)
    ]
    names = [each.revision for each in kept]
    changes = {matrix["tensor"]: matrix["from_previous"][1:] for matrix in matrices}  # in each interval
    by_name = list(zip(names, measured, strict=True))
    unmeasured = [Gap(revision=name, reason=outcome.reason) for name, outcome in by_name if outcome.reason]
    not_finite = [
        NotFinite(revision=name, tensors=tensors)
        for name, outcome in by_name
        if (tensors := outcome.numbers.get("not_finite"))
    ]
    frozen, jumps = _frozen(changes, names), _jumps(changes, names, _lengths(kept))
    examined = len(kept) > 2 and bool(changes) and all(map(all, changes.values()))
    steady = examined and not (unmeasured or not_finite or frozen or jumps)
    return Drift(
        matrices=matrices, unmeasured=unmeasured, not_finite=not_finite, frozen=frozen, jumps=jumps, steady=steady
    )


def _by_block(tensor: str) -> str:
    """So that block 10 comes after block 9."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(6), tensor)


def _frozen(changes: dict[str, list[float | None]], names: list[str]) -> list[Frozen]:
    """The matrices that stand still over a stretch of revisions, by stretch, the longest first."""
    stretches: dict[tuple[int, int], list[str]] = {}
    for tensor, moved in changes.items():
        for still in re.finditer("0+", "".join("0" if change == 0 else "x" for change in moved)):
            stretches.setdefault(still.span(), []).append(tensor)
    return [
        {"start": names[start], "end": names[end], "throughout": end - start == len(names) - 1, "tensors": tensors}
        for (start, end), tensors in sorted(stretches.items(), key=lambda item: (item[0][0] - item[0][1], item[0]))
    ]


def _jumps(changes: dict[str, list[float | None]], names: list[str], lengths: Sequence[int]) -> list[Jump]:
    """By interval. Training is fastest at its start, so the first interval is no jump however far it goes."""
    jumps: list[Jump] = []
    for at in range(1, len(lengths)):
        found: list[Jumped] = []
        for tensor, moved in changes.items():
            near = [
                change * max(lengths[at] / lengths[other], 1)
                for other in range(max(at - NEAREST, 0), min(at + NEAREST + 1, len(lengths)))
                if other != at and (change := moved[other])
            ]
            if near and (change := moved[at]) and change > JUMP * (usual := statistics.median(near)):
                found.append({"tensor": tensor, "change": change, "usual": usual})
        if found:
            found.sort(key=lambda jump: -jump["change"] / jump["usual"])
            jumps.append({"start": names[at], "end": names[at + 1], "tensors": found})
    return jumps
