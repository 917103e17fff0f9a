"""A step names what holds, and findings.yaml words it. No sentence is said because another was not."""

import re
from pathlib import Path

import pytest
import torch

from innerproduct.base.errors import UserError
from innerproduct.report.findings import Findings
from tests.support import tiny
from tests.support.direct import measure, source_of
from tests.support.project import REPO
from tests.support.report import Report


@pytest.fixture
def report(built, tmp_path):
    return Report(built, tmp_path).without_claims()


def named_in(result, place):
    if isinstance(result, dict):
        yield from ((place, name) for name in result.get("findings", {}))
        for key, part in result.items():
            yield from named_in(part, f"{place}.{key}".lstrip("."))


def test_every_finding_has_a_sentence_whether_or_not_it_holds(built):
    sentences = Findings(None, []).sentences
    named = set(named_in(built.numbers["models"]["tiny"], ""))
    named |= set(
        named_in({"convolution": measure("convolution", source_of(tiny.save(Path("m"), tiny.module("mamba"))))}, "")
    )
    across = {tuple(name.rsplit(".", 1)) for heading in sentences.values() for name in heading if "." in name}
    assert len(named) > 100 and across <= named
    assert {(place, name) for place, name in named - across if name not in sentences.get(place, {})} == set()


def test_a_pair_that_is_near_by_rank_alone_is_not_denied(report, tmp_path):
    """Bob and Bill are spelt alike and closer than big and Tom, but a crowd of tokens is closer to Bob still."""
    module = tiny.module()
    table = module.get_input_embeddings().weight.data
    table[:, :4] = 0
    rows = {"big": [1, 0, 0, 0], "Tom": [1, 1, 0, 0], "Bob": [0, 0, 1, 0], "Bill": [0, 0, 1, 0.5]}
    rows |= {word: [0, 0, 1, 0.1] for word in ("Jim", "Liz", "Mike", "Dick", "king", "bank")}
    for word, start in rows.items():
        table[tiny.tokenizer().encode(f" {word}")[0]] = torch.tensor([*start, *[0.0] * 28])
    source = source_of(tiny.save(tmp_path / "crowd", module))

    report.measure("tiny", source, "pairs", pairs=[[" big", " Tom"], [" Bob", " Bill"]])
    near, far = report.numbers["models"]["tiny"]["pairs"]["pairs"]
    assert near["near"] and not far["near"] and near["closeness"] < far["closeness"]
    prose = report.build(chapters=["vectors"]).prose
    assert "Only rank shows this" in prose and "no near pair is spelt less alike" not in prose
    assert measure("pairs", source, pairs=[[" big", " Tom"]])["findings"]["no_counterexample"]


def test_a_users_file_rewords_one_sentence_and_keeps_the_rest(report, tmp_path):
    (tmp_path / "templates").mkdir()
    own = tmp_path / "templates/findings.yaml"
    own.write_text("vector:\n  as_stored: Row {{ r.token_id }} of {{ m.name }} is untouched.\n")
    prose = report.build(chapters=["vectors"]).prose
    assert f"Row {report.numbers['models']['tiny']['vector']['token_id']} of tiny is untouched." in prose
    assert "just as it is stored" not in prose and "belong to no token" in prose

    own.write_text("vector:\n  as_stored: Row {{ r.\n")
    with pytest.raises(UserError, match=r"findings\.yaml, vector, as_stored"):
        report.build(chapters=["vectors"])


def test_a_finding_with_no_sentence_is_not_passed_over(report):
    report.numbers["models"]["tiny"]["vector"]["findings"]["upside_down"] = True
    with pytest.raises(UserError, match="no sentence for 'upside_down' under 'vector'"):
        report.build(chapters=["vectors"])


@pytest.mark.parametrize("kept", [[], ["tokenize", "split", "order"], ["attention", "rank", "work", "project"]])
def test_the_chapters_hold_for_any_choice_of_steps(report, kept):
    model = report.numbers["models"]["tiny"]
    model |= {step: {"skipped": "not asked for"} for step in model if step not in ("status", "source", *kept)}
    assert "not asked for" in report.build().prose


def test_a_sliding_windows_cost_stands_beside_the_whole_squares(report, tmp_path):
    report.measure("tiny", source_of(tiny.save(tmp_path / "window", tiny.module("mistral"))), "work", "shapes")
    shown = report.numbers["models"]["tiny"]["shapes"]["shown"]
    prose = report.build(chapters=["cost"]).prose
    assert shown["windowed_of_model"] < shown["of_model"] / 10 and "attention, within its window of 4" in prose
    assert f"with that window attention is {shown['windowed_of_model']:.1%} of the whole model" in prose


def test_the_overview_promises_only_the_chapters_that_follow(report):
    assert (
        'href="#inside-a-block">Inside a block'
        in report.build().html.partition("note flow")[2].partition("</aside>")[0]
    )
    few = report.build(chapters=["vectors"])
    assert "A stack of blocks" in few.prose and "Inside a block" not in few.prose

    model = report.numbers["models"]["tiny"]
    model |= {step: {"skipped": "it was not listed"} for step in model if step not in ("status", "source")}
    prose = report.build(chapters=["more"]).prose
    assert "A stack of blocks" not in prose and "Its likeliest next" not in prose
    assert re.search(r"For tiny, there is no result from (\w+, ){3}\w+ and \d+ more: it was not listed", prose)


@pytest.mark.parametrize(("step", "key"), [("tokenize", "target"), ("batch", "findings")])
def test_a_users_copy_that_stores_no_such_finding_is_not_taken_to_deny_it(report, tmp_path, step, key):
    (tmp_path / "steps").mkdir()
    (tmp_path / f"steps/{step}.py").write_text((REPO / f"steps/{step}.py").read_text() + "# Mine\n")
    assert "Further experiments" not in report.build(chapters=["scores", "more"]).prose
    del report.numbers["models"]["tiny"][step][key]
    assert "Further experiments" in report.build(chapters=["scores", "more"]).prose


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("findings.across(models, 'mien')", "no heading 'mien'. Did you mean 'mine'"),
        ("findings.across(models, 'vector')", "vector, .*: name it by a step and a finding"),
        ("findings.across(models, 'no step')", "rnak.loses: name it by a step and a finding"),
        ("findings.across(models, 'mine')", "lsoes"),
        ("findings.text(models[0].vector, 'vector')", "findings.yaml, vector, as_stored: 'm' is undefined"),
    ],
)
def test_a_finding_that_cannot_be_worded_stops_the_report(report, tmp_path, call, message):
    (tmp_path / "templates").mkdir()
    sentences = "vector: {as_stored: 'In {{ m.name }}.'}\nmine: {rank.lsoes: Lost.}\nno step: {rnak.loses: Lost.}"
    (tmp_path / "templates/findings.yaml").write_text(sentences)
    (tmp_path / "templates/report.md").write_text(f"{{{{ {call} }}}}")
    with pytest.raises(UserError, match=message):
        report.build()


def test_the_overview_promises_a_lesson_only_if_one_follows(report, tmp_path):
    (tmp_path / "templates/chapters").mkdir(parents=True)
    (tmp_path / "templates/chapters/mine.md").write_text("# Mine\n")
    said = ["ask you to guess" in report.build(chapters=[name]).prose for name in ("mine", "scores")]
    assert said == [False, True]
