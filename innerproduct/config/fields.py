"""The keys of a config, as types. The schemas under workflow/ hold their rules, and docs/config.md explains them."""

from typing import Any, NotRequired, Required, TypedDict

Inputs = dict[str, Any]  # a step of the user's may read any name, of any type


class ModelEntry(TypedDict, total=False):
    name: Required[str]
    repo: str
    revision: str
    revisions: list[str]
    path: str
    file: str
    subfolder: str
    base: str
    architecture: str
    dtype: str
    steps: list[str]
    weights: bool
    optional: bool
    trust_remote_code: bool


class Person(TypedDict):
    name: str
    orcid: NotRequired[str]
    affiliation: NotRequired[str]


class ReportSettings(TypedDict, total=False):
    title: Required[str]
    author: Required[str | list[str | Person]]
    publish: Required[bool]
    chapters: Required[list[str]]
    license: str
    doi: str
    date: str
    fonts: str
    article: str
    appendix: bool


class Export(TypedDict):
    number: str
    model: NotRequired[str]
    format: NotRequired[str]


class Config(TypedDict):
    """With every default filled in."""

    models: list[ModelEntry]
    compare: list[list[str]]
    compare_text: NotRequired[str]
    compare_costs: bool
    inputs: Inputs
    track: list[str]
    device: str
    threads: int
    memory_gb: NotRequired[float]
    claims: list[str]
    published_claims: bool
    strict: bool
    report: ReportSettings
    export: dict[str, Export]
