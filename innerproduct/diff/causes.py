"""How two checkpoints differ, apart from any fault."""

from collections import Counter
from typing import Any

from innerproduct.diff import wording
from innerproduct.diff.faults import Diagnosis
from innerproduct.diff.pairing import Pairing
from innerproduct.diff.subjects import counted, in_words, said_of, short_names
from innerproduct.diff.tokenizing import Tokenizers
from innerproduct.formats.summary import summarise
from innerproduct.results.comparison import CHANGED, IDENTICAL, QUANTISED, ROUNDING, VERDICTS
from innerproduct.sources.fit import context_length


def find_causes(diagnosis: Diagnosis, vocabulary: Tokenizers, detail: dict[str, Any]) -> tuple[str, list[str]]:
    """The verdict if there is no fault, and what it rests on."""
    survey, causes = diagnosis.survey, list[tuple[str, str]]()
    every, levels = list(survey.matches), Counter(one.level for one in diagnosis.sound)
    if rows := diagnosis.movements:
        matrices = sum(one.matrix for one in survey.matches.values())
        words = wording.movements_in_words(rows, short_names(every), matrices)
        rounded = any(one.matrix and one.level == QUANTISED for one in survey.matches.values())
        rounded = rounded or any(summarise(weights).quantised for weights in survey.pairing.opened)
        causes.append((CHANGED, words + ", any quantising included" * (rounded and rows[0]["matrix"])))
    if survey.added:
        causes.append((CHANGED, said_of(survey.added, survey.added + every, "is new")))
    new_rows = max((one.new_rows for one in diagnosis.sound), key=abs, default=0)
    if vocabulary.added:
        causes.append((CHANGED, f"the tokenizer has {counted(len(vocabulary.added), 'new token')}"))
    if new_rows:
        causes.append((CHANGED, f"the table has {counted(abs(new_rows), 'row')} {'more' if new_rows > 0 else 'fewer'}"))
    if any(one.level == QUANTISED for one in survey.matches.values()):
        only = "every difference is" if diagnosis.level == QUANTISED else "other differences are"
        causes.append((QUANTISED, f"{only} what {stored_as(survey.pairing)} gives"))
    if diagnosis.rewritten:
        kinds = {guess.kind for name in diagnosis.rewritten for guess in survey.matches[name].guesses}
        how = in_words(["reordered"] * ("reordered" in kinds) + ["rescaled"] * ("scaled" in kinds)) or "rewritten"
        causes.append((ROUNDING, f"{counted(len(diagnosis.rewritten), 'tensor')} are {how} in ways that cancel"))
    # Gemma's gains, for one, are stored with and without the 1 that the model adds, and come to the same bits.
    unfelt = detail["logits_gap"] == 0 and all(one.left < 1e-5 and not one.matrix for one in _at(diagnosis, ROUNDING))
    # Training can move a gain by less than the reference's last digit.
    trained = rows and not any(one.matrix for one in _at(diagnosis, ROUNDING))
    if levels[ROUNDING] and not unfelt and not trained:
        casts = Counter(row["detail"] for row in detail["tensors"] if row["change"] == "cast" and row["relative"])
        how = f"a cast ({casts.most_common(1)[0][0]})" if casts else "the last digits of their values"
        causes.append((ROUNDING, f"{counted(levels[ROUNDING], 'tensor differs', 'tensors differ')} by {how}"))
    if len(set(detail["dtypes"])) > 1:
        causes.append((ROUNDING, "it is run in {1}, and the reference in {0}".format(*detail["dtypes"])))
    if levels[CHANGED] and not rows:
        causes.append((CHANGED, said_of([one.name for one in _at(diagnosis, CHANGED)], every, "has other values")))
    level = max((level for level, _ in causes), key=VERDICTS.index, default=IDENTICAL)
    return level, [words for _, words in causes]


def asides(pairing: Pairing, vocabulary: Tokenizers, settings: list[str]) -> str:
    """Differences that are no fault here, and that a user would still want to hear of."""
    ours, theirs = (context_length(side.skeleton.config.to_dict()) for side in pairing.parameters)
    others = settings + [name for fault in vocabulary.unless_trained for name in fault.where]
    others += ["chat_template"] if vocabulary.chat else []
    said = [f"It also differs in {in_words(list(dict.fromkeys(others)))}."] if others else []
    said += [f"Its context is {theirs:,} tokens, not {ours:,}."] if ours and theirs and ours != theirs else []
    second = pairing.sources[1]
    if unread := [files[0] for files in second.passed_over]:  # another program may prefer them
        said.append(f"Its weights were read from {second.files[0]}, and not from {in_words(unread)} beside it.")
    return " ".join(said)


def _at(diagnosis: Diagnosis, level: str) -> list[Any]:
    return [one for one in diagnosis.sound if one.level == level]


def stored_as(pairing: Pairing) -> str:
    summaries = [summarise(weights) for weights in reversed(pairing.opened)]
    names = [one.format for one in summaries if one.quantised]
    return " against ".join(dict.fromkeys(names)) or "quantising"
