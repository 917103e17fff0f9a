"""The judged claims, in the groups in which a template lists them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from innerproduct.results.stored import DIFFERS, NOT_RUN, REPRODUCED, Judgement


class Claims(list[Judgement]):
    """Each part of it is `Claims` again, as in `claims.not_run.own`."""

    @property
    def reproduced(self) -> "Claims":
        return self._where(lambda claim: claim["verdict"] == REPRODUCED)

    @property
    def differing(self) -> "Claims":
        return self._where(lambda claim: claim["verdict"] == DIFFERS)

    @property
    def not_run(self) -> "Claims":
        return self._where(lambda claim: claim["verdict"] == NOT_RUN)

    @property
    def judged(self) -> "Claims":
        return self._where(lambda claim: claim["verdict"] != NOT_RUN)

    @property
    def own(self) -> "Claims":
        return self._where(lambda claim: claim["own"])

    @property
    def shipped(self) -> "Claims":
        return self._where(lambda claim: not claim["own"])

    def by(self, key: Literal["kind", "reason", "source", "because", "where"]) -> dict[str, "Claims"]:
        """In order of first appearance, and without those that have no such value."""
        groups = defaultdict[str, Claims](Claims)
        for claim in self:
            if value := claim[key]:
                groups[value].append(claim)
        return dict(groups)

    def foremost(self, count: int) -> "Claims":
        """Those that differ come first, and then the author's own."""
        rest = self._where(lambda claim: claim["verdict"] != DIFFERS)
        return Claims([*self.differing, *rest.own, *rest.shipped][:count])

    def _where(self, holds: Callable[[Judgement], bool]) -> "Claims":
        return Claims(filter(holds, self))
