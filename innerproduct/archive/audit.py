"""Hold everything in an archive against a re-run. What could not be checked is named, and is no pass."""

import copy
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace
from typing import Any

from innerproduct.archive import environment
from innerproduct.archive.compare import ABSENT, EXACT, MARGINS, Change, Rules, Tally
from innerproduct.archive.contents import MOVED_INPUT, claims_of
from innerproduct.archive.description import NUMBERS
from innerproduct.archive.drawn import check_drawn_files
from innerproduct.archive.rerun import TRUST, Rerun
from innerproduct.base.errors import UserError
from innerproduct.base.paths import ROOT, comparison_folder, step_folder
from innerproduct.base.tables import to_csv
from innerproduct.claims.judge import judge_all
from innerproduct.config.steps import find_steps
from innerproduct.results.declared import Declared, read_declared
from innerproduct.results.numbers import leaves
from innerproduct.results.outcome import Outcome
from innerproduct.results.stored import ModelResults, Numbers, StepResult, steps_of, with_steps
from innerproduct.results.stored_comparison import FromSteps, ListedComparison
from innerproduct.sources.source import MEASURED, UNAVAILABLE

# The keys of numbers.json that are not compared as plain values.
CHECKED_APART = {"format", "inputs", "models", "foundations", "comparisons", "provenance", "tally", "claims"}
# A comparison's keys that are worked out from the two models' results, and those that each release words anew.
FROM_MODELS = frozenset(FromSteps.__annotations__)
WORDING = frozenset({"sentence", "summary", "detail"})
CLAIMS_TABLE = "results/claims.csv"
Stored = StepResult | ListedComparison | None


class Audit:
    def __init__(self, rerun: Rerun, new: Numbers) -> None:
        self.tally = Tally()
        self._rerun, self._archive, self._old, self._new = rerun, rerun.archive, rerun.old, new
        self._models_rerun: set[str | None] = set()
        self._merged = copy.deepcopy(self._old)  # with each result that was measured again in the archived one's place
        self._files = set(self._archive.under("results/")) - {NUMBERS}  # those that are still to be checked
        self._tables: dict[str, set[str]] = defaultdict(set)  # of either run, by their folder under results/
        for name in (name for name in (*self._files, *rerun.new_files) if name.endswith(".csv")):
            self._tables[name.removeprefix("results/").rpartition("/")[0]].add(name)
        # Then the re-run has no result that an honest archive lacks. An article's run leaves out what it does not need.
        self._same_work = rerun.same_source and rerun.runs_all_code and "article" not in rerun.settings.report
        processor = rerun.description.machine.get(environment.PROCESSOR_MODEL, ABSENT)
        self.exact = (
            self._old["provenance"] == new["provenance"]
            and new["provenance"]["device"] == "cpu"
            and processor == environment.machine().get(environment.PROCESSOR_MODEL)
        )

        self._check_inputs()
        self._check_models()
        self._merged["foundations"] |= self._check_steps(None, self._merged["foundations"], new["foundations"])
        self._check_comparisons()
        self._check_summaries()
        self._check_claims()
        check_drawn_files(self.tally, rerun, self._files)

    @property
    def reran_a_model(self) -> bool:
        """Shapes alone do not count where the archive has weights that were measured."""
        models = self._old["models"]
        measured = {name for name in models if models[name]["status"] == MEASURED}
        return bool(self._models_rerun & (measured or models.keys()))

    def _differs(self, name: str, archived: Any, now: Any) -> None:
        self.tally.different.append(Change(name, archived, now))

    def _leave_out(self, what: str, reason: str, *folders: str) -> None:
        self.tally.unchecked[reason].append(what)
        for folder in folders:
            self._files -= self._tables[folder]

    def _rules(self, *models: str) -> Rules:
        """With the margin of the coarsest dtype among these models."""
        dtypes = {self._merged["models"][name]["source"]["dtype"] or "float32" for name in models}
        coarsest = next((dtype for dtype in reversed(MARGINS) if dtype in dtypes), "float64")
        return Rules(None if self.exact else MARGINS[coarsest], may_add_keys=not self._rerun.same_source)

    def _check_inputs(self) -> None:
        configured = dict(leaves(self._rerun.settings.inputs, "inputs"))
        stored = dict(leaves(self._old["inputs"], "inputs"))
        for name in stored | configured if self._rerun.is_installed else stored:
            before, after = stored.get(name, ABSENT), configured.get(name, ABSENT)
            if before != after and not MOVED_INPUT.fullmatch(str(after)):
                self._differs(f"{name}, against the config", before, after)

    def _check_models(self) -> None:
        rerun, models = self._rerun, self._merged["models"]
        for name in (name for name in rerun.configured if name not in models):
            self._differs(f"models.{name}", ABSENT, "in the config")
        for name, model in list(models.items()):
            again = self._new["models"].get(name)
            if name not in rerun.configured:
                self._differs(f"models.{name}", "in numbers.json", "not in the config")
                del models[name]
            elif (again is None or again["status"] == UNAVAILABLE) and model["status"] != UNAVAILABLE:
                reason = rerun.left_out.get(name) or f"it cannot be fetched: {again and again['source']['reason']}"
                self._leave_out(f"the model {name}", reason, *(step_folder(step, name) for step in steps_of(model)))
            else:  # one that could not be had then is not tried again
                EXACT.compare(self.tally, f"models.{name}", self._origin(model), self._origin(again or model))
                measured = self._check_steps(name, steps_of(model), steps_of(again) if again else {})
                models[name] = with_steps(model, measured)

    def _origin(self, model: ModelResults) -> dict[str, object]:
        keys = ["repo", "revision", "commit", "dtype"] if model["status"] == MEASURED else []
        keys += ["architecture", "shapes"] if model["status"] != UNAVAILABLE and self._rerun.same_source else []
        return {"status": model["status"], "source": {key: model["source"].get(key) for key in keys}}

    def _check_steps(
        self, model: str | None, old: dict[str, StepResult], new: dict[str, StepResult]
    ) -> dict[str, StepResult]:
        """Gives those that were measured again."""
        measured, place = {}, f"models.{model}" if model else "foundations"
        rules = self._rules(model) if model else self._rules()
        for step in old | new if self._same_work else old:
            folder = step_folder(step, model)
            if step in self._rerun.untrusted_steps:
                if Outcome.read(old[step]).skipped is None:
                    self._leave_out(f"the step {step}", f"the code is the author's own; {TRUST}", folder)
                continue
            its_rules = replace(rules, declared=self._declared(step))
            if self._check_result(f"{place}.{step}", folder, old.get(step), new.get(step), its_rules):
                measured[step] = new[step]
                self._models_rerun.add(model)
        return measured

    def _declared(self, step: str) -> Declared:
        roots = (self._rerun.archived / "project", ROOT, self._rerun.archived / "source")
        return read_declared(next((file for root in roots if (file := root / "steps" / f"{step}.py").is_file()), None))

    def _check_comparisons(self) -> None:
        merged = self._merged["comparisons"]
        places = {(pair["a"], pair["b"]): place for place, pair in enumerate(merged)}
        new = {(pair["a"], pair["b"]): pair for pair in self._new["comparisons"]}
        if len(places) != len(merged):
            self._differs("the length of comparisons", len(merged), len(places))
        missing = {name for name, model in self._new["models"].items() if model["status"] == UNAVAILABLE}
        passed_over = FROM_MODELS if self._rerun.same_source else FROM_MODELS | WORDING
        for a, b in {**places, **new} if self._same_work else places:
            old, folder = merged[places[a, b]] if (a, b) in places else None, comparison_folder(a, b)
            if {a, b} & {*missing, *self._rerun.left_out}:
                self._leave_out(f"the comparison of {b} with {a}", "a model of theirs is not re-run", folder)
                continue
            known = [name for name in (a, b) if name in self._merged["models"]]
            rules = replace(self._rules(*known), between_models=True, passed_over=passed_over)
            if self._check_result(f"comparisons[a={a}][b={b}]", folder, old, new.get((a, b)), rules):
                merged[places[a, b]] = new[a, b]

    def _check_result(self, place: str, folder: str, old: Stored, new: Stored, rules: Rules) -> bool:
        """Of one step or comparison, with its tables. Says whether it was measured again."""
        before, after = (Outcome(skipped=ABSENT) if stored is None else Outcome.read(stored) for stored in (old, new))
        if before.failed is not None:
            self._leave_out(place, f"it failed when the archive was made: {before.failed}", folder)
        elif after.failed is not None:
            self._leave_out(place, f"it failed: {after.failed}", folder)
        elif before.skipped is not None:
            if after.skipped is None and self._same_work:
                self._differs(place, before.skipped, "a result")
        elif after.skipped is not None:
            self._differs(place, "a result", after.skipped)
        else:
            rules.compare(self.tally, place, old, new)
            self._check_tables(folder, rules)
            return True
        return False

    def _check_tables(self, folder: str, rules: Rules) -> None:
        """One that the re-run did not make is left among the other files, where it is named."""
        for name in sorted(self._tables[folder] & self._rerun.new_files.keys()):
            if name in self._files:
                rules.compare_table(
                    self.tally, name, self._archive.read(name), self._rerun.new_files[name].read_bytes()
                )
                self._files.remove(name)
            elif self._rerun.same_source:
                self._differs(name, ABSENT, "a table")

    def _check_summaries(self) -> None:
        """What stands on several models, such as a training run's numbers."""
        # A revision that could not be had is not tried again, so only the archive lists it as left out.
        rules = replace(self._rules(*self._merged["models"]), passed_over=frozenset({"left_out"}))
        is_whole = not self.tally.unchecked
        for key, summary in (pair for pair in self._old.items() if pair[0] not in CHECKED_APART):
            if is_whole or summary == self._new.get(key):
                rules.compare(self.tally, key, summary, self._new.get(key, ABSENT))
            else:
                self._leave_out(key, "a part of it is not re-run")

    def _check_claims(self) -> None:
        """However little a number moved, the verdict of a claim about it must stay."""
        archived, tally, rerun = self._old["claims"], self._old["tally"], self._rerun
        if CLAIMS_TABLE in self._files:
            EXACT.compare_table(self.tally, CLAIMS_TABLE, self._archive.read(CLAIMS_TABLE), to_csv(archived).encode())
            self._files.remove(CLAIMS_TABLE)
        verdicts = [claim["verdict"] for claim in archived]
        EXACT.compare(self.tally, "tally", tally, {verdict: verdicts.count(verdict) for verdict in tally})
        try:
            with chdir(rerun.archived / "project"):
                judged = judge_all(self._merged, claims_of(rerun.settings), find_steps(), {}).numbers["claims"]
        except UserError as error:
            self._leave_out("the claims", str(error))
            return
        old, new = (
            {claim["id"]: {"published": claim["published"], "verdict": claim["verdict"]} for claim in claims}
            for claims in (archived, judged)
        )
        for name in old | new if rerun.is_installed else old:
            if name in new or rerun.is_installed:
                EXACT.compare(self.tally, f"claims[id={name}]", old.get(name, ABSENT), new.get(name, ABSENT))
            else:
                self._leave_out(f"the claim {name}", "the installed release does not make it")
