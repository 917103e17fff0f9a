"""Make the plots, the report and the exports again from an archive's own numbers and tables, with no model.

`verify` runs this in the unpacked project/, as a process of its own, since it may be the archive's code that runs.
"""

import functools
import operator
import sys
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.archive.contents import claims_of
from innerproduct.archive.cover import readme
from innerproduct.archive.description import DESCRIPTION, NUMBERS, Description, Drawing, Files
from innerproduct.base.errors import UserError, describe
from innerproduct.base.files import to_json, write
from innerproduct.base.terminal import say_refusal
from innerproduct.config.citation import read_citation
from innerproduct.config.settings import load_config
from innerproduct.config.steps import find_steps
from innerproduct.pipeline import assemble
from innerproduct.pipeline.cache import entry_path, store
from innerproduct.pipeline.tasks import seed
from innerproduct.results import series
from innerproduct.results.moved import moved_numbers
from innerproduct.results.numbers import parse_numbers
from innerproduct.results.outcome import Outcome


def redraw(archive: Path, fonts: str | None) -> Files:
    """By their names in the archive. The archived results are put in a cache, where a run's last jobs find them."""
    description = Description.parse((archive / DESCRIPTION).read_bytes(), str(archive))
    numbers, settings = parse_numbers((archive / NUMBERS).read_bytes(), NUMBERS), load_config()
    for pair in numbers["comparisons"]:
        pair.update({**moved_numbers(numbers["models"][pair["a"]], numbers["models"][pair["b"]])})
    collected = Outcome(numbers, series.tables(numbers))
    judged = assemble.judge(_cached(collected), claims_of(settings), find_steps(), settings.export)
    made = {
        "numbers.json": to_json(judged.numbers).encode(errors="backslashreplace"),
        **collected.files,
        **judged.files,
    }

    layout = {}
    for folder, names in description.tables.items():
        tables = {
            name: made[name] if folder == "." else (archive / "results" / folder / name).read_bytes() for name in names
        }
        layout[folder] = [_cached(Outcome(files=tables))]
    for drawing in description.drawings:
        drawn = _draw(drawing, numbers)
        layout[drawing.folder].append(_cached(drawn, rule="plot"))
        made |= {f"{drawing.folder}/{name}": content for name, content in drawn.files.items()}
    seed(every_generator=True)
    made |= assemble.render(
        _cached(judged), layout, {**settings.report, "fonts": fonts} if fonts else settings.report
    ).files
    files = {f"results/{name}": content for name, content in made.items()}
    return files | {"README.md": readme(read_citation(settings.report), judged.numbers, description)}


def _cached(outcome: Outcome, rule: str = "archived") -> str:
    store(entry := entry_path(rule, uuid.uuid4().hex), outcome)
    return entry


def _draw(drawing: Drawing, numbers: Any) -> Outcome:
    results = [Outcome.read(functools.reduce(operator.getitem, keys, numbers)) for keys in drawing.results]
    plot = drawing.plot
    across = plot.across and [tuple(label) if isinstance(label, list) else label for label in plot.across]
    seed(every_generator=True)
    try:
        return assemble.draw(replace(plot, across=across), list(map(_cached, results)))
    except Exception as error:  # as in a run, the report then shows the failure
        return Outcome(failed=describe(error))


if __name__ == "__main__":
    try:
        for name, content in redraw(Path(".."), sys.argv[2] or None).items():
            write(Path(sys.argv[1], name), content)
    except UserError as error:
        say_refusal(str(error))
        sys.exit(1)
