"""How weights that were trained or merged have moved: which kinds, how far, and at what rank."""

import math
import statistics
from collections import Counter, defaultdict
from typing import Any

from innerproduct.diff.guesses.guess import evenly
from innerproduct.diff.matching import Match, flat
from innerproduct.diff.names import part_of
from innerproduct.diff.rank import low_rank
from innerproduct.diff.survey import Survey
from innerproduct.diff.threads import threads_for

RANKED = 3


def movements(changed: list[Match], survey: Survey) -> list[dict[str, Any]]:
    """A row for each kind of tensor: matrices first, and the largest move first."""
    parts, totals = defaultdict(list), Counter(map(part_of, survey.matches))
    for one in changed:
        parts[part_of(one.name)].append(one)
    rows: list[dict[str, Any]] = []
    for part, matches in parts.items():
        gaps = [one.left if one.guesses or one.moved == math.inf else one.moved for one in matches]
        ranks = [_rank(matches[0], survey)]
        ranks += [_rank(matches[int(place)], survey) for place in evenly(len(matches), RANKED)[1:] if ranks[0]]
        counts = {"changed": len(matches), "of": totals[part], "matrix": matches[0].matrix}
        sizes = {"relative": statistics.median(gaps), "largest": max(gaps), "rank": max(ranks) if all(ranks) else None}
        rows.append({"part": part, **counts, **sizes})
    return sorted(rows, key=lambda row: (not row["matrix"], -row["relative"]))


def _rank(found: Match, survey: Survey) -> int:
    """0 where it has no low rank. Beside quantising, the low-rank part may be the lesser one."""
    if not found.matrix or found.guesses or found.new_rows or found.holder is None:
        return 0
    a, b = survey.pairing.a, survey.pairing.b
    least = 0.05 if b.tensors[found.holder].bits else 0.7
    with threads_for(0):
        return low_rank(flat(b.read(found.holder)) - flat(a.read(found.name)), least) or 0
