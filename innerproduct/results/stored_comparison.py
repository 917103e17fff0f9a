"""An item of `comparisons` in numbers.json, as types. docs/compare.md explains its keys. A pair is for a, then b."""

from typing import Any, Required, TypedDict


class StoredFault(TypedDict):
    kind: str
    where: list[str]
    confirmed: bool | None
    summary: str


class Difference(TypedDict):
    """One that is no fault."""

    kind: str
    where: list[str]
    summary: str


class TensorChange(TypedDict):
    name: str
    change: str
    relative: float | None
    detail: str
    block: int | None
    part: str


class Movement(TypedDict):
    """Of one kind of tensor, across the blocks."""

    part: str
    changed: int
    of: int
    matrix: bool
    relative: float
    largest: float
    rank: int | None


class SettingChange(TypedDict):
    setting: str
    a: Any
    b: Any


class OtherIds(TypedDict):
    text: str
    a: list[str]
    b: list[str]
    differing: int
    tried: int


class OtherChat(TypedDict):
    a: str | None
    b: str | None
    lines: list[dict[str, str]]


class WeightsSet(TypedDict):
    files: list[str]
    verdict: str


class Examined(TypedDict):
    read: list[str]
    not_read: list[str]


Row = dict[str, float | str | None]  # of a table that is only ever shown


class Costs(TypedDict):
    tokens: int
    kl: float | None
    blocks: list[Row]
    parts: list[Row]


class Evidence(TypedDict, total=False):
    """As much of it as the two models allow."""

    unchecked: str | None
    numbers_only: str | None
    examined: dict[str, Examined]
    sets: list[WeightsSet]
    formats: list[str]
    bits_per_weight: list[float]
    dtypes: list[str]
    not_run: list[list[str]]
    # The tensors
    tensors: list[TensorChange]
    counts: dict[str, int]
    copies: list[str]
    movements: list[Movement]
    costs: Costs | None
    many_differ: bool  # so the first output to diverge need not be at fault
    # The settings and the tokenizer
    differences: list[Difference]
    config: list[SettingChange]
    config_untested: bool
    tokenizer: list[SettingChange]
    same_ids: bool
    other_ids: OtherIds | None
    chat: OtherChat | None
    stop_ids: list[list[int] | None]
    other_stops: bool
    same_settings: bool  # all of these were examined, and no difference was found
    # The outputs on the text
    own_text: bool
    mended_kl: float | None
    usual_kl: list[Row]
    by_position: list[Row]
    disagreements: list[Row]
    # The outputs on the prompt
    first_divergence: str | None
    first_gap: float | None
    one_not_finite: bool
    logits_gap: float | None
    kl: float | None
    block_gaps: list[Row]
    top_a: list[Row]
    top_b: list[Row]


class StoredComparison(Evidence, total=False):
    verdict: Required[str | None]  # None where it was skipped or failed
    faults: Required[list[StoredFault]]
    effect: Required[dict[str, float | None] | None]  # the fields of an Effect
    sentence: str
    findings: dict[str, bool]
    skipped: str
    failed: str


class Moved(TypedDict):
    number: str
    a: float
    b: float
    relative: float


class Changed(TypedDict):
    number: str
    a: float
    b: float
    change: float
    place: int  # by the size of the change, from 1


class SideBySide(TypedDict):
    """The groups of numbers that one step names."""

    groups: dict[str, list[Changed]]
    unmatched: list[str]  # the groups that could not be compared, and so are empty
    findings: dict[str, bool]


class FromSteps(TypedDict, total=False):
    """Worked out from the two models' own results."""

    numbers_compared: int
    numbers_moved: int
    moved: list[Moved]
    side_by_side: dict[str, SideBySide]


class ListedComparison(StoredComparison, FromSteps):
    a: str
    b: str
