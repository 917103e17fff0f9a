"""Run the other model with its faults undone, and with each put back alone, to measure what each does."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from innerproduct.diff import thresholds as th
from innerproduct.diff.align import Alignment, Entries, Entry, View
from innerproduct.diff.config_diff import ConfigDiff
from innerproduct.diff.kl import (
    UNFIT,
    Divergence,
    HiddenStates,
    Runner,
    Windows,
    divergence,
    hidden_states,
    standard_error,
)
from innerproduct.diff.names import block_number, part_of
from innerproduct.diff.verdict import Finding, is_fault
from innerproduct.results.stored_comparison import Costs, Row

# Each takes a pass, so only the gravest few are judged apart, on the start of a long text.
MOST_JUDGED, JUDGED_TOKENS = 8, 2048
# The start of a few windows, so that every kind of text has a say in the costs, and each part takes one short pass.
COST_WINDOWS, COST_TOKENS = 4, 128


@dataclass(frozen=True)
class Ablations:
    runner: Runner
    windows: Windows
    reference: HiddenStates
    as_it_is: Divergence | None  # None where the other model does not run
    configs: ConfigDiff
    mended: Entries

    def measure(self, put_back: Collection[Finding] = (), windows: int | None = None) -> Divergence | None:
        """With everything else undone, on the first `windows`. None where it does not run."""
        tensors: dict[str, Entry | None] = dict(self.mended)
        for finding in put_back:
            tensors |= finding.tensors
        source = self.configs.source([key for finding in put_back for key in finding.settings])
        weights, some = View({name: entry for name, entry in tensors.items() if entry}), self.windows[:windows]
        with suppress(*UNFIT):
            return self.runner.run(
                source, weights, lambda model: divergence(self.reference, hidden_states(model, some), some)
            )
        return None

    def changes_nothing(self) -> bool:
        """Do the reference's settings give the outputs that the other's own give?"""
        found = self.measure(windows=1)
        if found is None or self.as_it_is is None:
            return False
        ours, theirs = found.nll[1], self.as_it_is.nll[1, : len(found.kl)]
        return torch.allclose(ours, theirs, th.SAME_SCORES, th.SAME_SCORES, equal_nan=True)

    def confirm(self, findings: list[Finding], level: str) -> tuple[list[Finding], float | None]:
        """Each that can be undone is judged with all the others undone. Also the KL once every fault is."""
        undoable = [finding for finding in findings if finding.can_be_undone]
        if not undoable or (mended := self.measure()) is None or mended.mean == math.inf:
            return findings, None
        windows, judged = max(JUDGED_TOKENS // len(self.windows[0]), 1), {}
        for finding in undoable[:MOST_JUDGED]:
            spoilt = self.measure([finding], windows) if undoable[1:] else self.as_it_is
            # One that stops the mended model is the reason only if the other did not run either.
            judged[id(finding)] = _is_closer(spoilt, mended) if spoilt or not self.as_it_is else None
        findings = [replace(finding, confirmed=judged.get(id(finding))) for finding in findings]
        meant = [finding for finding in findings if finding.can_be_undone and not is_fault(finding, level)]
        if len(meant) == len(undoable):
            return findings, None
        found = self.measure(meant) if meant else mended
        return findings, found.mean if found and found.mean < math.inf else None


def _is_closer(spoilt: Divergence | None, mended: Divergence) -> bool | None:
    """Position by position, so that what the two runs share does not hide a small effect."""
    if spoilt is None or spoilt.mean == math.inf:
        return True
    gains = spoilt.kl - mended.kl[: len(spoilt.kl)]
    measurable = abs(gain := float(gains.mean())) > max(th.MEASURABLE * standard_error(gains), th.KL_NOISE)
    # No text is needed to see that a KL of nothing is less.
    return gain > 0 if measurable or mended.mean < th.KL_NOISE < gain else None


def costs(alignment: Alignment, differing: list[str], runner: Runner, windows: Windows) -> Costs:
    """Where a difference costs most: one part of the other model at a time is put into the reference."""
    step = max(len(windows) // COST_WINDOWS, 1)
    windows = [window[:COST_TOKENS] for window in windows[::step][:COST_WINDOWS]]
    first = alignment.sides[0]
    reference = runner.run(first.source, first.parameters, lambda model: hidden_states(model, windows))
    reference = runner.keeping(reference, alignment.output_layer)

    def cost(names: list[str]) -> float:
        mixed = View(alignment.a | {name: alignment.b[name] for name in names})
        return runner.run(
            first.source, mixed, lambda model: divergence(reference, hidden_states(model, windows), windows)
        ).mean

    def ranked(key: str, group_of: Callable[[str], Any]) -> list[Row]:
        groups = [group for group in dict.fromkeys(map(group_of, differing)) if group is not None]
        kls = {group: cost([name for name in differing if group_of(name) == group]) for group in groups}
        return [{key: group, "kl": kls[group]} for group in sorted(kls, key=lambda group: -kls[group])]

    tokens = sum(len(window) - 1 for window in windows)
    return Costs(tokens=tokens, kl=cost(differing), blocks=ranked("block", block_number), parts=ranked("part", part_of))
