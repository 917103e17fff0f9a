"""The numbers that a comparison takes from the two models' own results."""

from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.results.moved import KEPT_OF_A_GROUP, moved_numbers
from innerproduct.results.stored_comparison import FromSteps
from tests.support.stored import conforms

DECLARED = 'SIDE_BY_SIDE = {"all": ["total"], "each": ["values[*]"]}\nSUBJECT = ["word"]\n'
FIRST = {"word": "a", "total": 1.0, "values": [0.0] * 7}


def beside(second, declared=DECLARED):
    Path("steps").mkdir(exist_ok=True)
    Path("steps/mine.py").write_text(declared + "def measure(model): ...\n")
    return conforms(moved_numbers({"mine": FIRST}, {"mine": second}), FromSteps)["side_by_side"].get("mine")


def test_the_largest_changes_of_each_group_are_kept_in_their_own_order():
    found = beside(FIRST | {"values": [1.0, -7.0, 2.0, 3.0, 0.5, -4.0, 5.0]})
    assert found["findings"] == {"moved": True, "other_subject": False}
    assert found["groups"]["all"] == [{"number": "mine.total", "a": 1.0, "b": 1.0, "change": 0.0, "place": 1}]
    kept = [(row["number"], row["change"], row["place"]) for row in found["groups"]["each"]]
    assert len(kept) == KEPT_OF_A_GROUP and kept == [
        *(("mine.values[1]", -7, 1), ("mine.values[2]", 2, 5), ("mine.values[3]", 3, 4)),
        *(("mine.values[5]", -4, 3), ("mine.values[6]", 5, 2)),
    ]


def test_equal_results_did_not_move():
    assert beside(FIRST)["findings"] == {"moved": False, "other_subject": False}


def test_numbers_about_other_things_are_not_set_side_by_side():
    other_word = beside(FIRST | {"word": "b", "total": 2.0})
    assert other_word["unmatched"] == ["all", "each"] and other_word["findings"]["other_subject"]
    shorter = beside(FIRST | {"total": 2.0, "values": [1.0]})
    assert shorter["unmatched"] == ["each"] and [len(rows) for rows in shorter["groups"].values()] == [1, 0]
    assert beside(FIRST, DECLARED.replace("values", "valeus"))["unmatched"] == ["each"]
    assert beside({"skipped": "it has none"}) is None


def test_a_constant_called_subject_is_the_steps_own_unless_it_declares_groups():
    assert beside(FIRST, "SUBJECT = input()\n") is None


@pytest.mark.parametrize(
    "declared",
    ["SIDE_BY_SIDE = []", 'SIDE_BY_SIDE = ["total"]', 'SIDE_BY_SIDE = {"a": "total"}', DECLARED + "SUBJECT = 1"],
)
def test_a_declaration_of_another_form_is_refused(declared):
    with pytest.raises(UserError, match="SIDE_BY_SIDE must give each group a list"):
        beside(FIRST, declared + "\n")
