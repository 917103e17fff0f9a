"""Judging published values."""

from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.paths import PUBLISHED_CLAIMS
from innerproduct.claims.export import export_files
from innerproduct.claims.judge import judge, strict_failures
from innerproduct.claims.load import check_claims, read_all, read_claims
from innerproduct.claims.notation import agrees, read_number
from tests.support.direct import STEPS

COMMIT = "a" * 40
SOURCE = {"repo": "lab/model", "commit": COMMIT, "dtype": "float32", "architecture": "", "reason": None}
NUMBERS = {
    "inputs": {"prompt": "Hi", "words": [" a", " b"]},
    "models": {
        "m": {
            "status": "measured",
            "source": SOURCE,
            "dot": {"score": 0.545},
            "near": {"words": [{"word": " a", "nearest": [" x"]}, {"word": " b", "nearest": [" y"]}]},
            "flip": {"skipped": "no square matrix"},
        }
    },
}


@given(st.floats(-1e9, 1e9), st.integers(0, 5))
def test_a_number_agrees_with_its_own_printing_and_not_with_one_two_steps_off(value, places):
    printed = f"{value:,.{places}f}"
    assert agrees(printed, value)
    off = Decimal(printed.replace(",", "")) + 2 * Decimal(10) ** -places
    assert not agrees(f"{off:f}", value)


@given(st.integers(-(10**6), 10**6), st.integers(0, 4))
def test_both_ends_count_and_nothing_beyond(digits, places):
    printed, half = Decimal(digits).scaleb(-places), Decimal(5).scaleb(-places - 1)
    for sign in (-1, 1):
        assert agrees(f"{printed:f}", float(printed + sign * half))
        assert not agrees(f"{printed:f}", float(printed + sign * half * Decimal("1.001")))


@pytest.mark.parametrize(
    ("published", "inside", "outside"),
    [
        ("15.88", 15.875, 15.874),
        ("15.12", 15.125, 15.126),
        ("21.0", 21.05, 21.06),
        ("268 MB", 268_435_456, 268_500_001),
        ("95.2%", 0.9515, 0.9514),
        ("15 GFLOP", 15_009_316_864, 15_600_000_000),
        ("8.0B", 8_030_261_248, 8_060_000_000),
        ("−0.0315", -0.03149, 0.0315),
        ("1.5e-3", 0.00154, 0.0016),
        ("3.2 Million", 3_240_000, 3_260_000),
        ("–0.5", -0.5, 0.5),
        ("99,5 %", 0.995, 0.996),
        ("0,94", 0.94, 94),
        ("1,024", 1024, 1.024),
        ("1.024", 1.024, 1024),
        ("1.234,5", 1234.5, 1.2345),
        ("1.024.000", 1_024_000, 1024),
        ("65\u202f536", 65536, 65537),
        ("> 99%", 0.9901, 0.99),
        ("at most 3", 3, 3.001),
        ("about 80 million", 84_900_000, 85_100_000),
        ("~100", 109, 111),
        ("1.6 × 10⁻⁵", 1.64e-5, 1.6e-3),
        ("2×10^3", 2400, 2600),
        ("(2, 6)", [2, 6], [2, 6, 1]),
        ("[[8, 1], [7, -5]]", [[8, 1], [7, -5]], [[8, 1], [7, 5]]),
        (" Paris", " Paris", "Paris"),
        ("no", False, True),
        ("1", 1, None),
    ],
)
def test_printed_forms(published, inside, outside):
    assert agrees(published, inside) and not agrees(published, outside)


@given(
    st.sampled_from(
        ["9.4%", "−0.0315", "65,536", "1 024,50", "3.2 Million", "about 80 million", "1.5e-3", "1.6 × 10⁻⁵", ".5"]
    ),
    st.floats(-1e12, 1e12).filter(lambda value: abs(value) > 1e-12),
)
def test_a_value_printed_in_anothers_style_agrees_and_keeps_the_unit(style, value):
    printed = read_number(style).reprint(value)
    assert agrees(printed, value) and read_number(printed).unit == read_number(style).unit


def test_a_lone_comma_is_pointed_out_and_the_limit_holds_over_all_files(monkeypatch):
    for name in "ab":
        Path(f"{name}.yaml").write_text('claims: [{model: m, number: dot.score, published: "1,024"}]')
    assert "parts the thousands: 1,024" in check_claims(read_all([Path("a.yaml")]), STEPS)[0]
    monkeypatch.setattr(limits, "CLAIMS", 1)
    with pytest.raises(UserError, match="more claims than the limit"):
        read_all([Path("a.yaml"), Path("b.yaml")])


def judged(**claim):
    Path("claims.yaml").write_text(yaml.safe_dump({"claims": [{"number": "dot.score", "published": "0.55", **claim}]}))
    [read] = read_claims(Path("claims.yaml"))
    return judge(read, NUMBERS, STEPS)


@pytest.mark.parametrize(
    ("claim", "verdict", "reason"),
    [
        (
            {"repo": "lab/model", "revision": COMMIT[:8], "dtype": "FP32", "inputs": {"prompt": "Hi"}},
            "reproduced",
            None,
        ),
        ({"model": "m", "inputs": {"words": ["unread"]}}, "reproduced", None),
        ({"model": "m", "published": "0.56"}, "differs", None),
        ({"model": "m", "published": "0.56", "allowance": "0.01", "because": "bfloat16"}, "reproduced", None),
        ({"model": "m", "published": "0.560", "allowance": "3%", "because": "a share"}, "reproduced", None),
        ({"model": "m", "published": "0.560", "allowance": "2%", "because": "a share"}, "differs", None),
        ({"model": "m", "published": "56.0%", "allowance": "2%", "because": "points"}, "reproduced", None),
        ({"model": "absent"}, "not run", "absent is not in the config"),
        ({"repo": "lab/model", "revision": "b" * 40}, "not run", "it is about commit bbbbbbbbbbbb"),
        ({"model": "M"}, "not run", "Did you mean 'm'?"),
        ({"model": "m", "dtype": "bfloat16"}, "not run", "it presumes bfloat16"),
        ({"model": "m", "inputs": {"prompt": "Bye"}}, "not run", "another inputs.prompt"),
        ({"model": "m", "architecture": "Gemma-2-2B"}, "not run", "m is not Gemma-2-2B"),
        ({"model": "m", "number": "flip.square"}, "not run", "no square matrix"),
        (
            {"model": "m", "number": 'near.words[word=" b"].nearest', "published": [" y"], "inputs": {"words": [" b"]}},
            *("reproduced", None),
        ),
        (
            {"model": "m", "number": "near.words[0].nearest", "published": [" y"], "inputs": {"words": [" b"]}},
            *("not run", "another inputs.words"),
        ),
    ],
)
def test_a_claim_is_judged_only_on_what_it_presumes(claim, verdict, reason):
    outcome = judged(**claim)
    assert outcome["verdict"] == verdict and (reason or "") in (outcome["reason"] or "")


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"number": "dot.scor"}, "Did you mean 'score'?"),
        ({"number": "near.words[2].nearest"}, "has 2 items"),
        ({"number": "dot"}, "holds several values"),
        ({"published": "half"}, "not a printed number"),
        ({"revision": "main"}, "must be a commit"),
        ({"allowance": "1"}, "needs `because:`"),
    ],
)
def test_a_faulty_claim_is_an_error(claim, message):
    with pytest.raises(UserError) as caught:
        judged(model="m", **claim)
    assert message in str(caught.value) and "claims.yaml" in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("published: 0,94", "number in quotes"),
        ("published: 1, inputs: {promt: Hi}", "Did you mean 'prompt'?"),
        ("published: 124,439,808", "number in quotes"),
    ],
)
def test_mistakes_that_are_found_before_any_work(fields, message):
    Path("claims.yaml").write_text(f"claims: [{{model: m, number: dot.score, {fields}}}]")
    with pytest.raises(UserError, match=message):
        check_claims(read_claims(Path("claims.yaml")), STEPS)


def test_what_was_not_run_is_said_beside_the_verdict_and_the_export(monkeypatch):
    assert "caveat" not in judged(model="m")
    monkeypatch.setitem(SOURCE, "not_run", ["the activations"])
    caveat = "m also quantises the activations, and that was not run here"
    assert judged(model="m")["caveat"] == judged(number="models.m.dot.score")["caveat"] == caveat
    files = export_files({"Score": {"model": "m", "number": "dot.score"}}, NUMBERS, STEPS)
    assert f"\n% {caveat}.\n" in files["numbers.tex"].decode()
    assert files["_variables.yml"].decode() == f"# {caveat}.\n'Score': '0.545'\n"


def test_a_value_that_is_no_number_is_pointed_out_before_any_work():
    Path("claims.yaml").write_text("claims: [{model: m, number: dot.score, published: 3 apples}]")
    assert "'3 apples'" in check_claims(read_claims(Path("claims.yaml")), STEPS)[0]


@pytest.mark.parametrize(
    ("own", "shipped", "failure"),
    [
        (["reproduced"], ["not run"], None),
        (["reproduced"], ["differs"], "1 of the claims differs"),
        (["reproduced", "not run"], ["reproduced"], "1 of your own claims could not be run"),
        ([], ["not run"], "no claim was judged"),
        ([], [], "no claim was judged"),
    ],
)
def test_strict_passes_only_what_was_shown(own, shipped, failure):
    claims = [{"own": verdicts is own, "verdict": verdict} for verdicts in (own, shipped) for verdict in verdicts]
    assert strict_failures({"claims": claims}) == [f"`strict` is set, and {failure}."] * bool(failure)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_means_the_same(encoding):
    clean = PUBLISHED_CLAIMS / "lesson-a-weights.yaml"
    Path(clean.name).write_bytes(clean.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    for one, other in zip(read_claims(Path(clean.name)), read_claims(clean), strict=True):
        assert replace(one, origin="", own=False) == replace(other, origin="")


def test_an_altered_value_differs_and_strict_fails_after_the_report_is_written(project, llama):
    text = (PUBLISHED_CLAIMS / "lesson-b-foundations.yaml").read_text()
    absent = "  - {id: mine, model: tinny, number: dot.score, published: 1}\n"
    project.write("altered.yaml", text.replace('"0.707"', "0.7070") + absent)
    settings = {"models": [{"name": "tiny", "path": str(llama)}], "claims": ["altered.yaml"], "published_claims": False}
    said = project.configure(**settings).run().stderr
    assert "1 differs" in said and "Not run: mine, because tinny is not in the config" in said
    assert [claim["id"] for claim in project.numbers["claims"] if claim["verdict"] == "differs"] == ["b/neuron/output"]

    project.configure(**settings, strict=True, report={"title": "Strict"})
    for _ in range(2):
        assert "Differs: b/neuron/output: published 0.7070, measured 0.7068\n" in project.run(status=1).stderr
    assert "<title>Strict</title>" in project.html and "1 claim differs" in project.prose

    before = project.outputs()
    project.write("altered.yaml", text.replace("neuron.output", "neuron.outptu"))
    assert "Did you mean 'output'?" in project.run(status=1).refusal()
    assert project.outputs() == before
