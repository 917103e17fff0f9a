"""Cases from files as researchers have them, and each condition's figures."""

import json
import statistics
from pathlib import Path

import pytest
import torch
from pytest import approx

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.config.settings import load_config
from innerproduct.config.steps import import_step
from innerproduct.pipeline.setup import Setup
from innerproduct.step import read_cases
from tests.support.in_memory import model_of, run

ROWS = [("The king, he", " is", " bank", "a"), ("no", " 1.50", " NA", "7")]
CSV = 'prompt,target,rival,condition\n"The king, he", is, bank,a\nno, 1.50, NA,7\n'
OBJECTS = [dict(zip(("prompt", "target", "rival", "condition"), row, strict=True)) for row in ROWS]


def read(text, name="cases.csv", **options):
    Path(name).write_bytes(text.encode())
    return read_cases({"file": name, **options})


def lines(*objects):
    return "".join(json.dumps(row) + "\n" for row in objects)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "\n,,,\n" + CSV.replace("\nno", "\n\n,,,\nno") + "\n\n",
        " Prompt ;TARGET;Rival;Condition;;\nThe king, he; is; bank;a;;\nno; 1.50; NA;7;;",
        "\tprompt\ttarget\trival\tcondition\n0\tThe king, he\t is\t bank\ta\n1\tno\t 1.50\t NA\t7\n",
        lines(*OBJECTS).replace('"7"', "7").replace("\n", "\r\n\r\n"),
        json.dumps(OBJECTS, indent=2),
    ],
)
def test_a_file_as_it_is_really_saved_gives_the_same_cases(text):
    assert [(case.prompt, case.target, case.rival, case.condition) for case in read(text)] == ROWS


def test_the_three_shapes_that_published_sets_have():
    row = {"one_prefix_prefix": "The boat", "one_prefix_word_good": "is", "one_prefix_word_bad": "are", "UID": "verbs"}
    columns = dict(zip(("prompt", "target", "rival", "condition"), row, strict=True))
    with pytest.raises(UserError, match=r"a.jsonl, line 1: .* ambiguous.* `join: \" \"`"):
        read(lines(row), "a.jsonl", columns=columns)
    assert [read(lines(row), columns=columns, join=join)[0].target for join in (" ", "")] == [" is", "is"]

    columns = {"prompt": "clean", "twin": "corrupted", "target_id": "correct_idx", "rival_id": "incorrect_idx"}
    [case] = read(",clean,corrupted,correct_idx,incorrect_idx\n0,The boat,The king,301,17.0\n", columns=columns)
    assert (case.prompt, case.twin, case.target, case.rival) == ("The boat", "The king", 301, 17)

    row = {"clean_prefix": "The boat", "patch_prefix": "The king", "clean_answer": " is", "patch_answer": " are"}
    columns = dict(zip(("prompt", "twin", "target", "rival"), row, strict=True))
    assert [case.twin for case in read(lines(row, row), "a.json", columns=columns)] == ["The king"] * 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("clean,answer\na, b\n", {}, "no column 'prompt'. Its columns are 'clean', 'answer'"),
        (CSV, {"columns": {"twin": "other"}}, "no column 'other', which inputs.cases.columns gives for twin. Its"),
        ('prompt,target\n"a\nb", c\n\nd,\n', {}, "line 5: target is missing"),
        ("prompt,target\na, b\nc, d, e\n", {}, "Expected 2 fields in line 3, saw 3"),
        ("prompt,target,target\na, b, c\n", {}, "two columns called 'target'"),
        ("prompt,target,bad\na, b,\n", {"columns": {"rival": "bad"}}, "line 2: bad is empty"),
        ("prompt,target_id\na,1.5\n", {}, "line 2: target_id must be a token's id"),
        ("prompt,target,target_id\na, b,1\n", {}, "target and target_id are both given"),
        ("prompt,target\na,301\n", {}, "name its column as target_id"),
        ("prompt,target,bos\na, b,maybe\n", {}, "line 2: bos must be true or false"),
        (CSV, {"join": " "}, "line 2: the target already has a space before it"),
        ("prompt,target\nThe , king\n", {}, "line 2: .* looks like a stray space"),
        ("prompt,target,rival\nThe, king, \n", {}, "line 2: .* the rival is ' ', which looks like a stray space"),
        ("prompt, twin, target\nThe, He, is\n", {}, "line 2: only one of the prompt and its twin"),
        ("prompt,target,rivals\na, b, c\n", {}, "has a column 'rivals'. If it is the rival"),
        ('prompt\ttarget\n"Hello," she\t said\n', {}, "its own quotes doubled"),
        ('prompt\ttarget\n"Go\t away\nHe said no"\t to\n', {}, "line 2: a quote opens here"),
        ("prompt,target\n", {}, "has 0 cases"),
        (lines(*OBJECTS) + '\n{"prompt": "a"\n' + lines(*OBJECTS), {}, "line 4: not valid JSON"),
        (json.dumps(OBJECTS, indent=1)[:-1], {}, "line 14: not valid JSON"),
        (lines(OBJECTS[0], {"prompt": "a", "target": 4}), {}, "line 2: target must be text"),
        (lines(OBJECTS[0], ["a"]), {}, "line 2: a case must be an object"),
    ],
)
def test_a_mistake_is_named_by_its_line_or_column(text, options, message):
    with pytest.raises(UserError, match=message):
        read(text, **options)


def test_a_file_is_checked_before_any_work(monkeypatch):
    Path("config.yaml").write_text("inputs:\n  cases: {file: cases.csv}\n  heads: [9.1, 9.10]\n")
    Path("cases.csv").write_text(CSV)
    assert Setup(load_config()).settings.inputs["heads"] == ["9.1", "9.10"]
    monkeypatch.setattr(limits, "CASES", 1)
    with pytest.raises(UserError, match=r"has 2 cases. It must have from 1 to 1"):
        Setup(load_config())


def test_log_odds_are_over_all_pieces_and_conditions_have_their_errors():
    model = model_of()
    answers = [(" Paris", " king"), (" Parisian", " bank"), (" 41", " 5"), (" is", " doctored"), (" of", None)]
    cases = [
        {"prompt": prompt, "target": target, "rival": rival, "condition": prompt[:2]}
        for target, rival in answers
        for prompt in ("The capital of", "He is")
    ]
    Path("cases.jsonl").write_text(lines(*cases, {"prompt": "We", "target_id": 300, "rival_id": 301}))
    result = run("cases", model, cases={"file": "cases.jsonl"})

    def log_probability(prompt, answer):
        start, ids = len(model.tokenizer.encode(prompt)), model.tokenizer.encode(prompt + answer)
        logs = model.module(torch.tensor([ids])).logits[0].log_softmax(-1)
        return sum(float(logs[at - 1, ids[at]]) for at in range(start, len(ids)))

    odds = [log_probability(c["prompt"], c["target"]) - log_probability(c["prompt"], c["rival"]) for c in cases[:8]]
    assert [row["log_odds"] for row in result["cases"][:10]] == [*(approx(x, abs=2e-5) for x in odds), None, None]
    scores = model.scores(model.tokenizer.encode("We"))
    assert result["cases"][10]["lead"] == approx(float(scores[300] - scores[301]), abs=2e-5)

    first, _, lone = result["conditions"]
    leads = [row["lead"] for row in result["cases"][:10:2] if "left_out" not in row]
    assert [row["condition"] for row in result["conditions"]] == ["Th", "He", None] and len(leads) == 4
    assert (first["count"], first["accuracy"]) == (5, statistics.fmean(x > 0 for x in odds[::2]))
    assert (first["lead"], first["lead_error"]) == approx((statistics.fmean(leads), statistics.stdev(leads) / 2))
    assert (first["accuracy_side"], lone["lead_error"], lone["lead_side"]) == ("unclear", None, "unclear")


def test_a_few_cases_need_more_than_two_standard_errors():
    def sides(*leads):
        found = import_step("cases").summary([{"lead": lead, "log_odds": lead} for lead in leads])
        assert found["accuracy_error"] > 0
        return found["lead_side"], found["accuracy_side"]

    assert sides(3, 3) == sides(2, 3) == sides(*[1, -1] * 50) == ("unclear", "unclear")
    assert (sides(2, 3, 3, 3, 2), sides(-2, -3, -3, -3, -2, -2)) == (("above", "unclear"), ("below", "below"))


def test_a_row_that_the_model_cannot_read_is_named_by_its_line():
    Path("cases.csv").write_text("prompt,target_id\nThe,5\nThe,512\n")
    with pytest.raises(UserError, match=r"cases.csv, line 3: target needs token 512"):
        run("cases", model_of(), cases={"file": "cases.csv"})
