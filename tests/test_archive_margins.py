"""What counts as the same number on another machine."""

import pytest

from innerproduct.archive.compare import EXACT, MARGINS, Rules, Tally
from innerproduct.base.errors import UserError
from innerproduct.results.declared import Declared, read_declared

FLOAT32 = Rules(MARGINS["float32"])


def sort(rules, archived, now):
    rules.compare(tally := Tally(), "step", archived, now)
    return "different" if tally.different else "rounding" if tally.rounding else "identical"


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_small_number_is_held_to_its_own_size(dtype):
    def result(small, term):
        return {"top": [{"probability": 0.9}, {"probability": small}], "own": small, "terms": [30.0, term]}

    rules = Rules(MARGINS[dtype])
    assert sort(rules, result(1.6e-5, 1e-5), result(1.601e-5, -1e-4)) == "rounding"
    rules.compare(tally := Tally(), "step", result(1.6e-5, 1e-5), result(1.6e-3, 1e-5))
    assert [change.name for change in tally.different] == ["step.top[1].probability", "step.own"]
    assert sort(rules, {"probability": 0.094}, {"probability": 0.122}) == "different"


def test_on_the_same_machine_only_the_same_value_agrees():
    archived, now = ({"verdict": "within rounding", "gap": gap} for gap in (1e-7, 2e-7))
    assert (sort(FLOAT32, archived, now), sort(EXACT, archived, now)) == ("rounding", "different")


@pytest.mark.parametrize(
    ("archived", "now"),
    [
        ({"count": 1000}, {"count": 1001}),
        ({"token": "1.5"}, {"token": "1.6"}),
        ({"gap": 0.66, "error": 6e-5}, {"gap": 0.66, "error": 2e-5}),
        ({"verdict": "within rounding", "gap": 0.1}, {"verdict": "different", "gap": 0.1}),
        ({"top": [1.0]}, {"top": [1.0, 2.0]}),
        ({"a": 1.0}, {"a": 1.0, "b": 2.0}),
        ({"a": 1.0}, {"a": None}),
        ({"sentence": "KL is 0.038 over 4 tokens"}, {"sentence": "KL is 0.041 over 4 tokens"}),
    ],
)
def test_what_is_never_rounding(archived, now):
    assert sort(FLOAT32, archived, now) == "different"


def test_a_sum_that_cancels_may_leave_a_trace():
    assert sort(FLOAT32, {"constant": 0.0}, {"constant": 4e-17}) == "rounding"


def test_a_printed_float_may_round_the_other_way():
    assert sort(FLOAT32, {"sentence": "KL is 0.038."}, {"sentence": "KL is 0.039."}) == "rounding"


def test_a_step_declares_its_margins_for_its_numbers_and_its_tables(tmp_path):
    (file := tmp_path / "own.py").write_text('MARGINS = {"blocks[*].rank": "rank", "drift": "rounding", "hits": 2}')
    rules = Rules(MARGINS["float32"], read_declared(file))
    archived = {"blocks": [{"rank": 5000}], "drift": 1e-7, "hits": 10}
    assert sort(rules, archived, {"blocks": [{"rank": 5020}], "drift": 5e-7, "hits": 12}) == "rounding"
    for change in ({"blocks": [{"rank": 5500}]}, {"hits": 13}):
        assert sort(rules, archived, archived | change) == "different"
    rules.compare_table(
        tally := Tally(), "own/blocks.csv", b"rank,its p\n5000,0.5\n2,0.5\n", b"rank,its p\n5020,0.5001\n2,0.6\n"
    )
    assert [change.name for change in tally.different] == ["own/blocks.csv[1].its p"]


def test_a_step_declares_its_key_numbers():
    result = {"lead": 2.0, "id": 7, "top": [{"token": " a", "score": 1.5}], "table": [[1.0, 0.5], [0.5, 1.0]]}
    named = Declared(["lead", "top[token].score", "table[*][<]", "absent"]).key_numbers(result)
    assert named == {"lead": 2.0, 'top[token=" a"].score': 1.5, "table[1][0]": 0.5}
    assert Declared().key_numbers(result) == {"lead": 2.0, "id": 7}


@pytest.mark.parametrize(
    "line", ['KEY_NUMBERS = "lead"', 'KEY_NUMBERS = ""', "KEY_NUMBERS = names()", 'MARGINS = {"a": "wide"}']
)
def test_a_bad_declaration_names_its_file(line, tmp_path):
    (file := tmp_path / "own.py").write_text(line)
    with pytest.raises(UserError, match=r"own\.py: (KEY_NUMBERS|MARGINS)"):
        read_declared(file)
