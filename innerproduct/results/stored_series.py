"""An item of `series` in numbers.json, as types. docs/series.md explains its keys."""

from typing import TypedDict


class Checkpoint(TypedDict):
    model: str
    revision: str
    step: int | None


class Gap(TypedDict):
    revision: str
    reason: str


class Logged(TypedDict):
    """One line of a trainer's own log."""

    step: int
    loss: float | None
    eval_loss: float | None


class Point(TypedDict):
    revision: str
    value: float


class Move(TypedDict):
    start: str
    end: str
    change: float


class Tracked(TypedDict):
    number: str
    values: list[float | None]  # for each revision
    gaps: list[Gap]
    first: Point
    last: Point
    direction: str | None  # from the first to the last: "rose", "fell" or "level". None with one value
    largest_move: Move | None
    went_back: int  # in how many intervals it moved against that direction
    largest_move_back: Move | None
    findings: dict[str, bool]


class Untracked(TypedDict):
    number: str
    reason: str


class MatrixDrift(TypedDict):
    tensor: str
    from_previous: list[float | None]  # for each revision
    from_first: list[float | None]


class NotFinite(TypedDict):
    revision: str
    tensors: list[str]


class Frozen(TypedDict):
    start: str
    end: str
    throughout: bool
    tensors: list[str]


class Jumped(TypedDict):
    tensor: str
    change: float
    usual: float


class Jump(TypedDict):
    start: str
    end: str
    tensors: list[Jumped]


class Drift(TypedDict):
    """What the weights alone say."""

    matrices: list[MatrixDrift]
    unmeasured: list[Gap]
    not_finite: list[NotFinite]
    frozen: list[Frozen]
    jumps: list[Jump]
    steady: bool


class SeriesSummary(Drift):
    revisions: list[Checkpoint]
    left_out: list[Gap]
    axis: str
    tracked: list[Tracked]
    untracked: list[Untracked]
    logged: list[Logged]
