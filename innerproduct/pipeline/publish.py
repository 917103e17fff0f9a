"""Copy the current results from the cache to their stable names, all or none, and keep a receipt."""

import itertools
import re
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

import yaml

from innerproduct.base.errors import listing
from innerproduct.base.files import PARTIAL, file_sha256, read_memo, sha256, to_json, write
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.base.terminal import say
from innerproduct.claims.judge import strict_failures
from innerproduct.config.settings import Settings
from innerproduct.pipeline.cache import load, load_folders
from innerproduct.pipeline.plan import Plan
from innerproduct.results.comparison import verdict_lines
from innerproduct.results.numbers import failures, tally_sentence
from innerproduct.results.stored import Numbers
from innerproduct.text import shortened

# Twice, so that which files are ours is still known when the cache is deleted.
RECEIPTS = (CACHE / "published.json", RESULTS / ".published.json")
NUMBER_LIST = re.compile(r"\[\n([-+.,\denul \n]++)\]")


@dataclass(frozen=True)
class Receipt:
    key: str = ""
    files: dict[str, str] = field(default_factory=dict)  # the hash of each
    earlier: dict[str, str] = field(default_factory=dict)  # while they are being replaced
    errors: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    tally: str = ""
    strict_failures: list[str] = field(default_factory=list)

    @property
    def passes(self) -> bool:
        return not self.errors and not self.strict_failures

    def is_of(self, key: str) -> bool:
        return self.key == key and all(_hash_of(name) == expected for name, expected in self.files.items())


def read_receipt() -> Receipt:
    stored = read_memo(RECEIPTS[0]) or read_memo(RECEIPTS[1])
    return Receipt(**{part.name: stored[part.name] for part in fields(Receipt) if part.name in stored})


def publish(plan: Plan, settings: Settings) -> None:
    numbers: Numbers = load(plan.numbers).numbers
    folders = load_folders(plan.layout)
    files = {Path(place, name).as_posix(): file for place, held in folders.items() for name, file in held.files.items()}
    files |= load(plan.report).files
    files["config.yaml"] = yaml.safe_dump(settings.resolved, sort_keys=False, allow_unicode=True).encode()
    files["numbers.json"] = _laid_out(numbers).encode(errors="backslashreplace")
    plots = [(f"the plot in {place}", held.plot_failure) for place, held in folders.items() if held.plot_failure]
    errors = _by_reason([*failures(numbers), *plots])
    strict = strict_failures(numbers) if settings.strict else []
    hashes = {name: sha256(content) for name, content in files.items()}
    swap(files, Receipt(plan.key, hashes, {}, errors, _findings(numbers), tally_sentence(numbers["tally"]), strict))


def swap(files: dict[str, bytes], receipt: Receipt) -> None:
    """Every new file is written under a hidden name first. Then come renames alone, which are undone if one fails."""
    before = read_receipt()
    present = {name: _hash_of(name) for name in (*before.earlier, *before.files, *files)}
    ours = {
        name: hashed
        for name, hashed in present.items()
        if hashed and hashed in (before.files.get(name), before.earlier.get(name))
    }
    changed = [name for name in files if present[name] != receipt.files[name]]
    leaving = [name for name in ours if name in changed or name not in files]
    theirs = {name: _free_name(name) for name in changed if name not in ours and (RESULTS / name).exists()}
    try:
        for name in changed:
            _hidden(name, "new").parent.mkdir(parents=True, exist_ok=True)
            _hidden(name, "new").write_bytes(files[name])
        # After a kill among the renames, the next run knows both sets of files, and publishes again.
        _write_receipt(replace(receipt, key="", earlier=ours))
        moves = [(RESULTS / name, _hidden(name, "old")) for name in leaving]
        moves += [(RESULTS / name, aside) for name, aside in theirs.items()]
        moves += [(_hidden(name, "new"), RESULTS / name) for name in changed]
        with ExitStack() as undo:
            for source, target in moves:
                source.replace(target)
                undo.callback(target.replace, source)
            _write_receipt(receipt)
            undo.pop_all()
    finally:
        for name in {*changed, *leaving}:
            with suppress(OSError):
                for age in ("new", "old"):
                    _hidden(name, age).unlink(missing_ok=True)
                for folder in Path(name).parents[:-1]:
                    (RESULTS / folder).rmdir()
    for name, aside in theirs.items():
        say(f"{RESULTS / name} was not as innerproduct wrote it, so it was moved aside to {aside}")


def _laid_out(numbers: Numbers) -> str:
    """A list of numbers stays on one line. A line end can only be layout, since JSON escapes those in text."""
    return NUMBER_LIST.sub(lambda found: f"[{' '.join(found[1].split())}]", to_json(numbers, indent=1))


def _write_receipt(receipt: Receipt) -> None:
    for path in RECEIPTS[::-1]:
        write(path, to_json(asdict(receipt)).encode(errors="backslashreplace"))


def _hash_of(name: str) -> str | None:
    return file_sha256(RESULTS / name) if (RESULTS / name).is_file() else None


def _hidden(name: str, age: str) -> Path:
    return (RESULTS / name).with_name(f".{Path(name).name}.{age}{PARTIAL}")


def _free_name(name: str) -> Path:
    path = RESULTS / name
    names = (path.with_stem(f"{path.stem}.yours{f'-{count}' if count > 1 else ''}") for count in itertools.count(1))
    return next(name for name in names if not name.exists())


def _by_reason(failed: Iterable[tuple[str, str]]) -> list[str]:
    places: dict[str, list[str]] = {}
    for place, reason in failed:
        places.setdefault(reason, []).append(place)
    return [f"{listing(named, 2)} failed: {reason}" for reason, named in places.items()]


def _findings(numbers: Numbers) -> list[str]:
    waiting = [claim for claim in numbers["claims"] if claim["own"] and claim["verdict"] == "not run"]
    lines = [
        f"Left out: {name}@{absent['revision']}: {absent['reason']}"
        for name, series in numbers.get("series", {}).items()
        for absent in series["left_out"]
    ]
    lines += [f"Not run: {claim['id']}, because {claim['reason']}" for claim in waiting[:10]]
    for claim in [claim for claim in numbers["claims"] if claim["verdict"] == "differs"][:10]:
        show = repr if isinstance(claim["measured"], str) else str  # a token's leading space must be seen
        measured = claim["shown"] or show(claim["measured"])
        lines.append(f"Differs: {claim['id']}: published {show(claim['published'])}, measured {measured}")
    return [*verdict_lines(numbers["comparisons"]), *(shortened(line, 240) for line in lines)]
