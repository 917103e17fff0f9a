"""The input `cases`: a list in the config, or a CSV, TSV, JSON or JSON lines file that the config names."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from innerproduct.base import limits
from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import read_text

KEYS = ("prompt", "target", "rival", "target_id", "rival_id", "twin", "condition", "bos")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
Cases = list[dict[str, Any]] | dict[str, Any]  # as the config holds them
Row = tuple[int, Mapping[str, Any]]  # its line, and its cells by column


@dataclass(frozen=True, slots=True)
class Case:
    """An answer is text, or a token's id."""

    where: str  # stands before a key's name in a message
    prompt: str
    target: str | int
    rival: str | int | None
    twin: str | None
    condition: str | None
    bos: bool


def read_cases(cases: Cases) -> list[Case]:
    if isinstance(cases, list):
        return [_case(f"cases[{index}].", typed, "") for index, typed in enumerate(cases)]
    file = Path(cases["file"]).expanduser()
    if file.is_file() and file.stat().st_size > limits.CASES_BYTES:
        raise UserError(f"{file} is larger than the limit of {limits.CASES_BYTES / 1e6:,.0f} MB for a file of cases.")
    text = read_text(file, "inputs.cases.file")
    rows = [*(_json_rows if text.lstrip().startswith(("{", "[")) else _table_rows)(file, text)]
    if not rows or len(rows) > limits.CASES:
        raise UserError(f"{file} has {len(rows):,} cases. It must have from 1 to {limits.CASES:,}.")
    named = cases.get("columns", {})
    columns = _columns(file, [*dict.fromkeys(column for _, row in rows for column in row)], named)
    found = []
    for line, row in rows:
        where = f"{file}, line {line}: "
        typed = {key: value for key, column in columns.items() if (value := row.get(column)) not in (None, "")}
        for key in named.keys() - typed.keys() - {"condition", "bos"}:
            raise UserError(f"{where}{columns[key]} is empty. Fill it in, or take the row out.")
        found.append(_case(where, {"bos": cases.get("bos", False)} | typed, cases.get("join")))
    return found


def without_twins(cases: Any) -> Any:
    """Of those that are listed in a config. Anything else stays as it is."""
    if not (isinstance(cases, list) and all(isinstance(case, dict) for case in cases)):
        return cases
    return [{key: value for key, value in case.items() if key != "twin"} for case in cases]


def _json_rows(file: Path, text: str) -> Iterator[Row]:
    """One list, or one object after another. pandas would retype the values, and could not name a line."""
    decoder, line, before = json.JSONDecoder(), 1, 0
    try:
        if in_list := text.lstrip().startswith("["):
            json.loads(text)
        between, at = re.compile(r"[\s,]*"), text.index("[") + 1 if in_list else 0
        end = text.rindex("]") if in_list else len(text)
        while (gap := between.match(text, at)) and gap.end() < end:
            line, before = line + text.count("\n", before, gap.end()), gap.end()
            row, at = decoder.raw_decode(text, before)
            if not isinstance(row, dict):
                raise UserError(f"{file}, line {line}: a case must be an object with keys, and is {row!r:.40}.")
            yield line, row
    except json.JSONDecodeError as error:
        raise UserError(f"{file}, line {line if before else error.lineno}: not valid JSON ({error.msg}).") from None


def _table_rows(file: Path, text: str) -> Iterator[Row]:
    import pandas as pd  # slow to import, and a plan without a file of cases needs none

    if not (heading := re.search(r"^.*\w.*$", text, re.MULTILINE)):
        return
    line, separator = text.count("\n", 0, heading.start()), max(",;\t", key=heading[0].count)
    quoting = f"A cell that holds {separator!r} or a quote must stand in quotes, with its own quotes doubled."
    as_typed: dict[str, Any] = {"header": None, "dtype": str, "na_filter": False, "skip_blank_lines": False}
    try:
        # The C parser would drop the quotes from a cell such as `"Hello," she said`, where this one refuses it.
        table = pd.read_csv(io.StringIO(text), sep=separator, skiprows=line, engine="python", **as_typed).fillna("")
    except pd.errors.ParserError as error:
        raise UserError(f"{file} is not a table: {error}. {quoting}") from None
    names, *rows = table.to_numpy().tolist()
    if twice := [name for name in names if name.strip() and names.count(name) > 1]:
        raise UserError(f"{file} has two columns called {twice[0]!r}. Rename one.")
    line += 2
    for cells in rows:
        if any("\n" in cell and separator == "\t" and "\t" in cell for cell in cells):
            raise UserError(f"{file}, line {line}: a quote opens here, and closes in a later row. {quoting}")
        if "".join(cells).strip():
            yield line, dict(zip(names, cells, strict=True))
        line += 1 + "".join(cells).count("\n")


def _columns(file: Path, present: list[str], named: Mapping[str, str]) -> dict[str, str]:
    """The column for each key. Letter case and spaces round a name count only where they tell two columns apart."""
    loosely = {column.strip().lower(): column for column in present}
    has = f"Its columns are {listing(map(repr, filter(str.strip, present)), 30)}."
    columns = {}
    for key in KEYS:
        name, other_form = named.get(key, key), key.removesuffix("_id") if key.endswith("_id") else f"{key}_id"
        column = name if name in present else loosely.get(name.strip().lower())
        if key in named and column is None:
            raise UserError(f"{file} has no column {name!r}, which inputs.cases.columns gives for {key}. {has}")
        if column is not None and (key in named or (other_form not in named and column not in named.values())):
            columns[key] = column
    spare = [name for name, column in loosely.items() if column not in columns.values() and name not in KEYS]
    for key in (key for key in KEYS if not {key, f"{key}_id", key.removesuffix("_id")} & columns.keys()):
        for near in get_close_matches(key, spare, n=1, cutoff=0.85):
            raise UserError(
                f"{file} has a column {near!r}. If it is the {key}, name it under `columns`; if not, rename it."
            )
    for key in ("prompt", "target"):
        if not {key, f"{key}_id"} & columns.keys():
            raise UserError(f"{file} has no column {key!r}. {has} Name one, as in `columns: {{{key}: NAME}}`.")
    return columns


def _case(where: str, typed: Mapping[str, Any], join: str | None) -> Case:
    """`join` is None where the user has not said what goes between a prompt and its answer."""
    place = where if " " in where else f"inputs.{where}"

    def text(key: str, most: int) -> Any:
        if not isinstance(value := typed.get(key), str | None):
            raise UserError(f"{place}{key} must be text, and is {value!r:.40}. Ids go under target_id and rival_id.")
        if value and len(value) > most:
            raise UserError(f"{place}{key} has {len(value):,} characters; the limit is {most:,}. Shorten it.")
        if value and re.search("[\ud800-\udfff]", value):
            raise UserError(f"{place}{key} holds half of a character (a lone surrogate). Type the whole character.")
        return value

    def answer(key: str) -> Any:
        word, token = text(key, limits.WORD_CHARACTERS), typed.get(f"{key}_id")
        if token is not None and word is not None:
            raise UserError(f"{place}{key} and {key}_id are both given. Keep one, or choose with `columns`.")
        if token is not None:
            if not re.fullmatch(r"\s*[0-9]{1,9}(\.0*)?\s*", str(token)):
                raise UserError(f"{place}{key}_id must be a token's id, and is {token!r:.40}.")
            return int(float(token))
        spaced = word and (word[0].isspace() or prompt[-1].isspace())
        if word and join is None and not spaced:
            raise UserError(
                f"{place}the prompt ends {prompt[-20:]!r} and the {key} is {word!r:.40}, with no space between them, "
                'which is ambiguous. Under inputs.cases, set `join: " "` if a space belongs there, or `join: ""` if '
                "none does." + (f" If it is a token's id, name its column as {key}_id." if word.isdecimal() else "")
            )
        if word and join is None and (word == " " or prompt[-1] == word[0] == " "):
            raise UserError(
                f"{place}the prompt ends {prompt[-20:]!r} and the {key} is {word!r:.40}, which looks like a stray "
                'space. Remove it, or set `join: ""` under inputs.cases to take every cell as it stands.'
            )
        if spaced and join == " ":
            raise UserError(f"{place}the {key} already has a space before it, so `join` would add a second.")
        return word and (join or "") + word

    if not (prompt := text("prompt", limits.PROMPT_CHARACTERS)):
        raise UserError(f"{place}prompt is missing. Give the case one.")
    if (target := answer("target")) is None:
        raise UserError(f"{place}target is missing. Give the case a target or a target_id.")
    if (bos := BOOLEANS.get(str(typed.get("bos", False)).strip().lower())) is None:
        raise UserError(f"{place}bos must be true or false, and is {typed['bos']!r:.40}.")
    if (twin := text("twin", limits.PROMPT_CHARACTERS)) and join is None and (twin[0] == " ") != (prompt[0] == " "):
        raise UserError(
            f'{place}only one of the prompt and its twin begins with a space. Remove it, or set `join: ""`.'
        )
    condition = str(typed["condition"]).strip() if "condition" in typed else None
    return Case(where, prompt, target, answer("rival"), twin, condition, bos)
