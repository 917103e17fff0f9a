"""Which of an archive's steps are its author's, so that the installed code cannot measure them again."""

import re
from pathlib import PurePosixPath

from innerproduct.archive.read import Archive
from innerproduct.base.files import files_under
from innerproduct.base.paths import ROOT
from innerproduct.config.names import OwnNames, own_names


class Authorship:
    def __init__(self, archive: Archive) -> None:
        shipped, own = (_steps_in(archive, f"{top}/steps/") for top in ("source", "project"))
        installed = {name[:-3]: file.read_bytes() for name, file in files_under(ROOT / "steps").items()}
        self.names: OwnNames = own_names(shipped | own)
        # In the author's folder, in place of a shipped file; or importing such a one.
        replaced = {name for name, code in own.items() if code not in (shipped.get(name), installed.get(name))}
        self.replaced = _with_importers(replaced, shipped | own) | self.names.steps
        # Edited in a clone, or of another release. Only a re-run can tell whether that matters.
        self.other_code = _with_importers({name for name in shipped if shipped[name] != installed.get(name)}, shipped)


def _steps_in(archive: Archive, folder: str) -> dict[str, bytes]:
    names = [name for name in archive.names if re.fullmatch(rf"{folder}[^_./][^/]*\.py", name)]
    return {PurePosixPath(name).stem: archive.read(name) for name in names}


def _with_importers(names: set[str], sources: dict[str, bytes]) -> set[str]:
    statement = re.compile(rb"^\s*from\s+(?:\.|steps\.)(?:(\w+)|\s+import\s+(.*))", re.MULTILINE)
    named = {name: b" ".join(map(b"".join, statement.findall(code))) for name, code in sources.items()}
    imports = {name: {word.decode() for word in re.findall(rb"\w+", words)} for name, words in named.items()}
    while more := {name for name in sources if imports[name] & names} - names:
        names = names | more
    return names
