"""The report, the plots and the exports must be the very files that the archived numbers give."""

import base64
import json
import re
import subprocess
import sys
import zlib
from contextlib import suppress

from innerproduct.archive import environment
from innerproduct.archive.compare import ABSENT, Change, Tally
from innerproduct.archive.description import NUMBERS, Files
from innerproduct.archive.rerun import TRUST, Rerun
from innerproduct.base.files import files_under
from innerproduct.report.article import pandoc

DRAWING_PACKAGES = ("jinja2", "markdown-it-py", "matplotlib", "mdit-py-plugins", "numpy", "pandas", "typst")


def check_drawn_files(tally: Tally, rerun: Rerun, names: set[str]) -> None:
    """`names` are the files under results/ that no step measured."""
    made, doubt = _draw_again(rerun)
    lacks_fonts = rerun.description.fonts and not rerun.options.fonts
    archived = {name: rerun.archive.read(name) for name in {*names, *made} & {*rerun.archive.names}}
    for name in sorted({*names, *made}, key=lambda name: (name.count("/"), name)):
        if name in archived and name in made and _content(name, archived[name]) == _content(name, made[name]):
            continue
        if doubt:
            tally.unchecked[doubt].append(name)
        elif lacks_fonts and name.endswith(".pdf"):
            tally.unchecked["it was drawn with the author's fonts; pass --fonts"].append(name)
        else:
            now = "other content" if name in made else ABSENT
            tally.different.append(Change(name, "a file" if name in archived else ABSENT, now))


def _draw_again(rerun: Rerun) -> tuple[Files, str | None]:
    """The files, and the reason if a difference from them would prove nothing."""
    if not rerun.runs_all_code:
        return {}, f"the author's own code made them; {TRUST}"
    if not rerun.description.tables:  # an earlier release, whose code cannot draw from stored numbers
        if not rerun.options.trust:
            return {}, f"an earlier release made them; {TRUST}"
        made = {name: rerun.new_files[name].read_bytes() for name in rerun.new_files.keys() & rerun.archive.names}
        made.pop(NUMBERS)
        return made, "an earlier release made them, and its re-run did not give the same bytes"
    folder = rerun.folder / "redrawn"
    command = [sys.executable, "-P", "-m", "innerproduct.archive.redraw", str(folder), str(rerun.options.fonts or "")]
    variables = rerun.environment | {"PYTHONHASHSEED": "0"}  # as a run's workers have it
    if subprocess.run(command, cwd=rerun.archived / "project", env=variables, stdout=sys.stderr).returncode:
        return {}, "they could not be drawn again; the cause is shown above"
    made = {name: file.read_bytes() for name, file in files_under(folder).items()}
    if not rerun.same_source:
        return made, f"other code than is installed made them; {TRUST}"
    versions = {name: (rerun.description.packages.get(name), environment.installed(name)) for name in DRAWING_PACKAGES}
    if version := rerun.description.machine.get(environment.PANDOC):
        versions["Pandoc"] = version, pandoc.version()
    other = [f"{name} {then}" for name, (then, now) in versions.items() if then != now]
    return made, f"they were made with {' and '.join(other)}" if other else None


def _content(name: str, stored: bytes) -> object:
    """A page holds its tables compressed, and builds of zlib differ in how they do that."""

    def inflate(found: re.Match[bytes]) -> bytes:
        with suppress(ValueError, zlib.error):
            return zlib.decompress(base64.b64decode(found[0]))
        return found[0]

    return json.loads(stored) if name == NUMBERS else re.sub(rb'(?<=")e[JN][A-Za-z0-9+/]+=*(?=")', inflate, stored)
