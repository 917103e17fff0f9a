"""Files of each released format must keep opening. Never rewrite these fixtures: add new ones beside them."""

import re
import shutil

import pytest

from innerproduct.base.errors import UserError
from innerproduct.base.paths import LOCK
from innerproduct.claims.judge import judge
from innerproduct.claims.load import read_claims
from innerproduct.numbers import look_up, parse_numbers
from innerproduct.sources.lock import Lock
from tests.support.direct import STEPS
from tests.support.project import DATA, Project

FORMAT_1 = DATA / "format-1"
# Its model is a tiny one with random weights.
SECOND_RELEASE = DATA / "second-release"


def every_number_agrees_and_the_report_is_named(said):
    *_, unchecked, _, verdict = said.splitlines()
    assert said.count("Not re-run") == 1 and unchecked.startswith("Not re-run: results/")
    assert "results/report.html" in unchecked and "an earlier release made them" in unchecked
    identical, rounding = re.search(r"([\d,]+) identical, ([\d,]+) within rounding, 0 different$", verdict).groups()
    assert int(identical.replace(",", "")) + int(rounding.replace(",", "")) > 2500


@pytest.mark.real
def test_an_archive_of_the_first_release_verifies(tmp_path):
    reviewer = Project(tmp_path)
    assert "match their checksums" in reviewer.command("verify", FORMAT_1 / "archive.zip").stdout
    said = reviewer.command("verify", FORMAT_1 / "archive.zip", "--rerun", "--allow-partial").stdout
    every_number_agrees_and_the_report_is_named(said)


@pytest.mark.whole
def test_an_archive_of_the_second_release_verifies(tmp_path):
    reviewer, options = Project(tmp_path), ("--rerun", "--model-path", f"tiny={SECOND_RELEASE / 'model'}")
    said = reviewer.command("verify", SECOND_RELEASE / "archive.zip", *options, status=2).stdout
    assert "match their checksums" in said and "claims: 1 reproduced, 1 differs, 0 not run" in said
    every_number_agrees_and_the_report_is_named(said)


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
