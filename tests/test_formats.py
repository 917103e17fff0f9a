"""Files of each released format must keep opening. Never rewrite these fixtures: add new ones beside them."""

import shutil

import pytest

from innerproduct.archive.compare import sort_numbers
from innerproduct.base.errors import UserError
from innerproduct.base.paths import LOCK
from innerproduct.claims.judge import judge
from innerproduct.claims.load import read_claims
from innerproduct.numbers import look_up, parse_numbers
from innerproduct.sources.lock import Lock
from tests.support.direct import STEPS
from tests.support.project import DATA, Project

FORMAT_1 = DATA / "format-1"


@pytest.mark.real
def test_an_archive_verifies_and_a_rerun_gives_every_stored_number(tmp_path):
    said = Project(tmp_path).command("verify", FORMAT_1 / "archive.zip", "--rerun", "--keep", "again").stdout
    assert "match their checksums" in said and said.endswith(" 0 different\n") and "Not re-run" not in said
    stored = parse_numbers((FORMAT_1 / "numbers.json").read_bytes(), "numbers.json")
    outcome = sort_numbers(stored, Project(tmp_path / "again" / "project").numbers)
    assert not outcome.different and not outcome.steps_not_run and outcome.identical + len(outcome.rounding) > 2500


def test_numbers_and_claims():
    numbers = parse_numbers((FORMAT_1 / "numbers.json").read_bytes(), "numbers.json")
    verdicts = [judge(claim, numbers, STEPS)["verdict"] for claim in read_claims(FORMAT_1 / "claims.yaml")]
    assert verdicts == [claim["verdict"] for claim in numbers["claims"]] == ["reproduced", "differs", "not run"]
    assert look_up(numbers, "models.gpt2.work.parameters") == 124_439_808


def test_a_lock():
    shutil.copy(FORMAT_1 / "models.lock", LOCK)
    assert Lock().commit("openai-community/gpt2", "main") == "607a30d783dfa663caf39e06633721c8d4cfcd7e"


def test_a_later_format_is_refused_and_left_alone():
    LOCK.write_text('{"format": 2}')
    for opening in (Lock, lambda: parse_numbers(LOCK.read_bytes(), "numbers.json")):
        with pytest.raises(UserError, match="has format 2"):
            opening()
    assert LOCK.read_text() == '{"format": 2}'
