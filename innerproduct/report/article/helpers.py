"""The templates' helpers as an article has them, with two more. What is asked for and is missing is an error."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from innerproduct.base.errors import UserError, suggest
from innerproduct.base.paths import layered
from innerproduct.report import filters
from innerproduct.report.build import fill
from innerproduct.report.environment import Environment
from innerproduct.report.helpers import Helpers, Run
from innerproduct.report.helpers.blocks import Caller
from innerproduct.report.tree import Node, walk

LONGEST_TABLE = 200
# The csv module does not say whether a cell was in quotes, which tells the token "12" from the number.
CELL = re.compile(r'"(?:[^"]|"")*"|[^,"]+')


class ArticleHelpers(Helpers):
    OFFERED = (*Helpers.OFFERED, "table", "moving_figure")

    def __init__(self, run: Run, environment: Environment, measured: Collection[str]) -> None:
        super().__init__(run, environment)
        self._measured = measured

    def table(
        self,
        folder: str,
        name: str,
        columns: Sequence[str] | dict[str, str] | None = None,
        rows: int | None = None,
        places: int | None = None,
        caller: Caller | None = None,
    ) -> Node:
        """A step's CSV. `columns` picks its columns, and as a dict gives each a heading."""
        head, *lines = _read_csv(self._file(folder, name.removesuffix(".csv") + ".csv"))
        for column in (column for column in columns or [] if column not in head):
            raise UserError(f"{name} in {folder} has no column {column!r}. {suggest(column, head)}")
        if rows is None and len(lines) > LONGEST_TABLE:
            raise UserError(f"{name} in {folder} has {len(lines):,} rows. Say how many to show, as in rows=10.")
        chosen = columns if isinstance(columns, dict) else {key: key.replace("_", " ") for key in columns or head}
        body = [[line[head.index(column)] for column in chosen] for line in lines[:rows]]
        shown = [[filters.as_node(title) for title in chosen.values()]]
        shown += [[_cell(value, places) for value in line] for line in body]
        numeric = [
            all(line[index] == "" or not isinstance(line[index], str) for line in body) for index in range(len(chosen))
        ]
        cut = f" The first {len(body):,} of {len(lines):,} rows are shown." * (len(body) < len(lines))
        table = Node(
            "table",
            [Node("row", [Node("cell", [cell]) for cell in line]) for line in shown],
            align=["right" if is_numeric else "left" for is_numeric in numeric],
            title=self.parser.inline(caller()) if caller else [],
            remark=cut,
            origin=_origin(folder),
            file=f"{folder}/{name.removesuffix('.csv')}.csv",
        )
        return Node("blocks", [table])

    def moving_figure(self, name: str, caller: Caller | None = None) -> Node:
        """One of templates/moving/, with the caption that it has there unless it is given another."""
        known = {file.stem: file for folder in layered("templates")[::-1] for file in folder.glob("moving/*.md")}
        if name not in known:
            raise UserError(f"there is no moving figure {name!r}. {suggest(name, known)}")
        nodes = fill(self.run, f"moving/{name}.md")
        if not any(node["kind"] == "moving" for node in walk(nodes)):
            raise UserError(f"the moving figure {name!r} has nothing to show: no model has a result for its step.")
        named = re.findall(r'"(\w+)', known[name].read_text("utf-8"))
        for node in [node for node in walk(nodes) if node["kind"] in ("figure", "table")]:
            node["origin"] = next((step for step in named if step in self.run.steps), None)
            if caller and node["kind"] == "figure":
                node["title"] = self.parser.inline(caller())
        return Node("blocks", nodes)

    def image_in(self, folder: str, name: str, alt: Any) -> Node:
        self._file(folder, f"{name}.svg")
        return Node(**super()._image(folder, name, alt)[0], origin=_origin(folder), folder=folder)

    def _image(self, folder: str, name: str, alt: str) -> list[Node]:
        return [self.image_in(folder, name, alt)]

    def _file(self, folder: str, name: str) -> bytes:
        held = self._folder(folder)
        if held.plot_failure and name.endswith(".svg"):
            raise UserError(f"the plot in {folder} failed: {held.plot_failure}")
        if name not in held.files:
            known = [f"{place}/{file}" for place, other in self.run.folders.items() for file in other.files]
            hint = suggest(f"{folder}/{name}", [path for path in known if path.endswith(name[-4:])])
            raise UserError(f"no step made {folder}/{name}. {hint}")
        return held.files[name]

    def _known(self, step: str) -> str:
        if super()._known(step) not in self._measured:
            raise UserError(f"the step {step} was not run, as the article does not spell out its name. Write it whole.")
        return step


def _origin(folder: str) -> str:
    return folder if folder.startswith("comparisons/") else folder.rpartition("/")[2]


def _read_csv(content: bytes) -> list[list[Any]]:
    """Text is in quotes there, and has an apostrophe before it where a spreadsheet would run it. The rest is not."""
    return [[_read_cell(cell) for cell in CELL.findall(line)] for line in content.decode().splitlines()]


def _read_cell(cell: str) -> Any:
    if cell.startswith('"'):
        return re.sub(r"\A'(?=\s*[-=+@])", "", cell[1:-1].replace('""', '"'))
    return cell == "True" if cell in ("True", "False") else json.loads(cell.replace("nan", '""'))


def _cell(value: Any, places: int | None) -> Node:
    if isinstance(value, str):
        return filters.token(value, 200) if value != value.strip() else filters.as_node(value)
    return filters.as_node(filters.fixed(value, places) if isinstance(value, float) and places is not None else value)
