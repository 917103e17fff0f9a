"""Hold everything in an archive against a re-run. What could not be checked is named, and is no pass."""

import base64
import copy
import json
import re
import subprocess
import sys
import zlib
from collections import defaultdict
from contextlib import chdir, suppress
from dataclasses import replace
from typing import Any

from innerproduct.archive import environment
from innerproduct.archive.compare import ABSENT, MARGINS, Change, Rules, Tally
from innerproduct.archive.contents import MOVED_INPUT, claims_of
from innerproduct.archive.description import NUMBERS, Files
from innerproduct.archive.rerun import TRUST, Rerun, steps_of
from innerproduct.base.errors import UserError
from innerproduct.base.files import files_under
from innerproduct.base.paths import ROOT, comparison_folder, step_folder
from innerproduct.base.tables import to_csv
from innerproduct.claims.judge import judge_all
from innerproduct.config.steps import find_steps
from innerproduct.report.article import pandoc
from innerproduct.results.declared import read_declared
from innerproduct.results.numbers import Numbers, leaves
from innerproduct.results.outcome import Outcome
from innerproduct.sources.source import MEASURED, UNAVAILABLE

# The keys of numbers.json that are not compared as plain values.
CHECKED_APART = {"format", "inputs", "models", "foundations", "comparisons", "provenance", "tally", "claims"}
# A comparison's keys that are worked out from the two models' results, and those that each release words anew.
FROM_MODELS = frozenset({"moved", "numbers_moved", "numbers_compared"})
WORDING = frozenset({"sentence", "summary", "detail"})
DRAWING_PACKAGES = ("jinja2", "markdown-it-py", "matplotlib", "mdit-py-plugins", "numpy", "pandas", "typst")
CLAIMS_TABLE = "results/claims.csv"


class Audit:
    def __init__(self, rerun: Rerun, new: Numbers) -> None:
        self.tally = Tally()
        self.unchecked: dict[str, list[str]] = defaultdict(list)  # by the reason
        self.models_rerun: set[str] = set()
        self._rerun, self._archive, self._old, self._new = rerun, rerun.archive, rerun.old, new
        self._description = rerun.archive.description()
        self._new_files = _read_folder(rerun, "project", "results")
        self._files = set(self._archive.under("results/")) - {NUMBERS}  # those that are still to be checked
        self._merged = copy.deepcopy(self._old)  # with each result that was measured again in the archived one's place
        # Then the re-run makes nothing that an honest archive lacks.
        self._same_work = rerun.same_source and rerun.runs_all_code
        processor = self._description.machine.get(environment.PROCESSOR_MODEL, ABSENT)
        self.exact = (
            self._old["provenance"] == new["provenance"]
            and new["provenance"]["device"] == "cpu"
            and processor == environment.machine().get(environment.PROCESSOR_MODEL)
        )

        self._check_inputs()
        self._check_models()
        self._check_steps(
            "foundations", None, self._old["foundations"], new["foundations"], self._merged["foundations"]
        )
        self._check_comparisons()
        self._check_summaries()
        self._check_claims()
        self._check_drawn_files()

    @property
    def reran_a_model(self) -> bool:
        """Shapes alone do not count where the archive has weights that were measured."""
        models = self._old["models"]
        measured = {name for name in models if models[name]["status"] == MEASURED}
        return bool(self.models_rerun & (measured or models.keys()))

    def _differs(self, name: str, archived: Any, now: Any) -> None:
        self.tally.different.append(Change(name, archived, now))

    def _rules(self, *models: str) -> Rules:
        dtypes = [self._old["models"].get(name, {}).get("source", {}).get("dtype") or "float32" for name in models]
        margin = max(
            (MARGINS.get(dtype, MARGINS["float32"]) for dtype in dtypes),
            key=lambda margin: margin.absolute,
            default=MARGINS["float64"],
        )
        return Rules(None if self.exact else margin, may_add_keys=not self._rerun.same_source)

    def _check_inputs(self) -> None:
        configured = dict(leaves(self._rerun.settings.inputs, "inputs"))
        stored = dict(leaves(self._old["inputs"], "inputs"))
        for name in stored | configured if self._rerun.is_installed else stored:
            before, after = stored.get(name, ABSENT), configured.get(name, ABSENT)
            if before != after and not MOVED_INPUT.fullmatch(str(after)):
                self._differs(f"{name}, against the config", before, after)

    def _check_models(self) -> None:
        rerun, old = self._rerun, self._old["models"]
        for name in [name for name in rerun.configured if name not in old]:
            self._differs(f"models.{name}", ABSENT, "in the config")
        for name, model in old.items():
            again = self._new["models"].get(name)
            if name not in rerun.configured:
                self._differs(f"models.{name}", "in numbers.json", "not in the config")
            elif name in rerun.left_out:
                self.unchecked[rerun.left_out[name]].append(f"the model {name}")
                self._files -= set(self._tables(*(step_folder(step, name) for step in steps_of(model))))
            elif again or model["status"] == UNAVAILABLE:
                again = again or {"status": UNAVAILABLE}
                Rules(None).compare(self.tally, f"models.{name}", _origin(model), _origin(again))
                self._check_steps(
                    f"models.{name}", name, steps_of(model), steps_of(again), self._merged["models"][name]
                )
            else:
                self.unchecked["the re-run did not measure it"].append(f"the model {name}")

    def _check_steps(self, place: str, model: str | None, old: Numbers, new: Numbers, merged: Numbers) -> None:
        rerun = self._rerun
        # A re-run of an article's archive has every step that needs no model, and the archive may not.
        for step in old | new if self._same_work and "article" not in rerun.settings.report else old:
            if step in rerun.untrusted_steps:
                if Outcome.read(old[step]).skipped is None:
                    self.unchecked[f"the code is the author's own; {TRUST}"].append(f"the step {step}")
                self._files -= set(self._tables(step_folder(step, model)))
                continue
            files = (
                folder / "steps" / f"{step}.py"
                for folder in (rerun.archived / "project", ROOT, rerun.archived / "source")
            )
            declared = read_declared(next((file for file in files if file.is_file()), None))
            rules = replace(self._rules(*[model] if model else []), declared=declared)
            if self._check_result(f"{place}.{step}", step_folder(step, model), old.get(step), new.get(step), rules):
                merged[step] = new[step]
                self.models_rerun |= {model} if model else set()

    def _check_comparisons(self) -> None:
        old, new = (
            {(pair["a"], pair["b"]): pair for pair in numbers["comparisons"]} for numbers in (self._old, self._new)
        )
        for a, b in old | new if self._same_work and "article" not in self._rerun.settings.report else old:
            place, folder = f"comparisons[a={a}][b={b}]", comparison_folder(a, b)
            if {a, b} & self._rerun.left_out.keys():
                self.unchecked["a model of theirs is not re-run"].append(f"the comparison of {b} with {a}")
                self._files -= set(self._tables(folder))
                continue
            passed_over = FROM_MODELS if self._rerun.same_source else FROM_MODELS | WORDING
            rules = replace(self._rules(a, b), between_models=True, passed_over=passed_over)
            if self._check_result(place, folder, old.get((a, b)), new.get((a, b)), rules):
                self._merged["comparisons"][list(old).index((a, b))] = new[a, b]
        if len(old) != len(self._old["comparisons"]):
            self._differs("the length of comparisons", len(self._old["comparisons"]), len(old))

    def _check_result(self, place: str, folder: str, old: Numbers | None, new: Numbers | None, rules: Rules) -> bool:
        """Of one step or comparison, with its tables. Says whether it was measured again."""
        before, after = (Outcome(skipped=ABSENT) if stored is None else Outcome.read(stored) for stored in (old, new))
        if (failure := before.failed or after.failed) is not None:
            self.unchecked[f"it failed{' when the archive was made' if before.failed else ''}: {failure}"].append(place)
            self._files -= set(self._tables(folder))
        elif before.skipped is not None and after.skipped is None:
            if self._same_work:
                self._differs(place, before.skipped, "a result")
        elif before.skipped is None and after.skipped is not None:
            self._differs(place, "a result", after.skipped)
        elif before.skipped is None:
            rules.compare(self.tally, place, old, new)
            self._check_tables(self._tables(folder), rules)
            made = [name for name in self._new_files if _is_table_in(name, folder)] if self._same_work else []
            for name in sorted(set(made) - set(self._archive.names)):
                self._differs(name, ABSENT, "a table")
            return True
        return False

    def _tables(self, *folders: str) -> list[str]:
        return sorted(name for name in self._files if any(_is_table_in(name, folder) for folder in folders))

    def _check_tables(self, names: list[str], rules: Rules) -> None:
        """One that the re-run did not make is left for the check of the other files to name."""
        for name in (name for name in names if name in self._new_files):
            rules.compare_table(self.tally, name, self._archive.read(name), self._new_files[name])
            self._files.remove(name)

    def _check_summaries(self) -> None:
        """What stands on several models, such as a training run's numbers."""
        # A revision that could not be had is not tried again, so only the archive lists it as left out.
        rules = replace(self._rules(*self._old["models"]), passed_over=frozenset({"left_out"}))
        is_whole = not self.unchecked
        for key in (key for key in self._old if key not in CHECKED_APART):
            if is_whole or self._old[key] == self._new.get(key):
                rules.compare(self.tally, key, self._old[key], self._new.get(key, ABSENT))
            else:
                self.unchecked["a part of it is not re-run"].append(key)

    def _check_claims(self) -> None:
        """However little a number moved, the verdict of a claim about it must stay."""
        archived, rerun = self._old["claims"], self._rerun
        if CLAIMS_TABLE in self._files:
            Rules(None).compare_table(
                self.tally, CLAIMS_TABLE, self._archive.read(CLAIMS_TABLE), to_csv(archived).encode()
            )
            self._files.remove(CLAIMS_TABLE)
        verdicts = [claim["verdict"] for claim in archived]
        Rules(None).compare(
            self.tally, "tally", self._old["tally"], {key: verdicts.count(key) for key in self._old["tally"]}
        )
        try:
            with chdir(rerun.archived / "project"):
                judged = judge_all(self._merged, claims_of(rerun.settings), find_steps(), {}).numbers["claims"]
        except UserError as error:
            self.unchecked[str(error).rstrip(".")].append("the claims")
            return
        again = {claim["id"]: claim for claim in judged}
        for claim in archived:
            if (now := again.pop(claim["id"], None)) is None and not rerun.is_installed:
                self.unchecked["the installed release does not make it"].append(f"the claim {claim['id']}")
            else:
                Rules(None).compare(self.tally, f"claims[id={claim['id']}]", _judgement(claim), now and _judgement(now))
        for name in again if rerun.is_installed else []:
            self._differs(f"claims[id={name}]", ABSENT, again[name]["verdict"])

    def _check_drawn_files(self) -> None:
        """The report, the plots and the exports must be the very files that the archived numbers give."""
        rerun = self._rerun
        made: Files = {}
        doubt: str | None  # why a difference from those would prove nothing
        if not rerun.runs_all_code:
            doubt = f"the author's own code made them; {TRUST}"
        elif not (self._description.tables or rerun.options.trust):
            doubt = f"an earlier release made them; {TRUST}"
        elif not self._description.tables:  # its code cannot draw from stored numbers
            made, doubt = self._new_files, "an earlier release made them, and this run's are not the same bytes"
        else:
            made, doubt = self._redraw()
            if NUMBERS in made and not doubt:
                followed = Tally()
                Rules(None).compare(followed, "numbers.json", self._old, json.loads(made[NUMBERS]))
                self.tally.different += followed.different
            self._files |= {"README.md", *([] if doubt else made)} - {NUMBERS}
        without_fonts = self._description.fonts and not rerun.options.fonts
        for name in sorted(self._files, key=lambda name: (name.count("/"), name)):
            archived = self._archive.read(name) if name in self._archive.names else None
            if archived is not None and name in made and _inflated(archived) == _inflated(made[name]):
                continue
            if reason := doubt or (
                without_fonts and name.endswith(".pdf") and "it has the author's fonts; pass --fonts"
            ):
                self.unchecked[reason].append(name)
            else:
                self._differs(
                    name,
                    "a file" if archived is not None else ABSENT,
                    "one with other content" if name in made else ABSENT,
                )

    def _redraw(self) -> tuple[Files, str | None]:
        """The files, and why a difference from them would prove nothing."""
        rerun, description = self._rerun, self._description
        fonts = str(rerun.options.fonts.absolute()) if rerun.options.fonts else ""
        command = [sys.executable, "-P", "-m", "innerproduct.archive.redraw", str(rerun.folder / "redrawn"), fonts]
        variables = rerun.environment | {"PYTHONHASHSEED": "0"}  # as a run's workers have it
        if subprocess.run(command, cwd=rerun.archived / "project", env=variables, stdout=sys.stderr).returncode:
            return {}, "they could not be made again; the cause is shown above"
        made = _read_folder(rerun, "redrawn", "")
        if not rerun.same_source:
            return made, f"other code than is installed made them; {TRUST}"
        then = {name: description.packages.get(name) for name in DRAWING_PACKAGES}
        now = {name: environment.installed(name) for name in DRAWING_PACKAGES}
        if version := description.machine.get(environment.PANDOC):
            then["Pandoc"], now["Pandoc"] = version, pandoc.version()
        other = [f"{name} {then[name]}" for name in then if then[name] != now[name]]
        return made, f"they were made with {' and '.join(other)}" if other else None


def _read_folder(rerun: Rerun, root: str, under: str) -> Files:
    return {
        f"{under}/{name}".lstrip("/"): file.read_bytes()
        for name, file in files_under(rerun.folder / root / under).items()
    }


def _is_table_in(name: str, folder: str) -> bool:
    return name.endswith(".csv") and name.rpartition("/")[0] == f"results/{folder}"


def _origin(model: Numbers) -> Numbers:
    keys = ("repo", "commit", "dtype") if model["status"] == MEASURED else ()
    return {"status": model["status"], "source": {key: model["source"][key] for key in keys}}


def _judgement(claim: Numbers) -> Numbers:
    return {key: claim[key] for key in ("published", "verdict")}


def _inflated(content: bytes) -> bytes:
    """The page holds its tables compressed, and builds of zlib differ in how they do that."""

    def inflate(found: re.Match[bytes]) -> bytes:
        with suppress(ValueError, zlib.error):
            return zlib.decompress(base64.b64decode(found[0]))
        return found[0]

    return re.sub(rb'(?<=")e[JN][A-Za-z0-9+/]+=*(?=")', inflate, content)
