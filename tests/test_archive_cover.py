"""The files with which an archive describes itself, each against its own validator."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from check_jsonschema import main as check_jsonschema
from click.testing import CliRunner

from innerproduct.archive import cover, environment, source
from innerproduct.archive.crate import WORKFLOW, describe_crate
from innerproduct.archive.description import CRATE, ArchivedModel, Description
from innerproduct.archive.source import KINDS, source_files
from innerproduct.config.citation import read_citation
from tests.support.project import REPO
from tests.support.validate_crate import crate_issues

COMMIT = "ab" * 20
DESCRIPTION = Description(
    models=[
        ArchivedModel(
            "base", "measured", "lab/model", COMMIT, COMMIT, {"model.safetensors": "0" * 64}, 5 * 10**8, 10**9
        ),
        ArchivedModel("my run@checkpoint-1", "measured", None, None, "x", {}, 10**6, 10**6),
        ArchivedModel("gone", "unavailable", "lab/absent", None, "", {}),
    ],
    machine={},
    packages={"innerproduct": "1.0"},
)
# The iD is the one that ORCID itself gives as an example.
PEOPLE = [
    {"name": "Given van Family", "orcid": "0000-0002-1825-0097", "affiliation": "A lab"},
    {"name": "Other, Its Given", "affiliation": "A lab"},
    "A group",
    "A group",
]
EVERYTHING = {"author": PEOPLE, "license": "CC BY 4.0", "doi": "10.5281/zenodo.1234567", "date": "2026-03-31"}
ODD = {"author": "No: one #1", "license": "LicenseRef-mine", "doi": "10.1002/(SICI)1:2<3::AID>"}


def citation(report):
    return read_citation({"title": "Heads <b> | *tails*", "author": "", **report})


def crate(report):
    files = dict.fromkeys((WORKFLOW, "README.md", "project/a file#1.txt", "results/numbers.json"), b"text")
    described = describe_crate(files, citation(report), DESCRIPTION)
    for name, content in (files | {CRATE: json.dumps(described).encode()}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    return {entity["@id"]: entity for entity in described["@graph"]}


@pytest.mark.parametrize("report", [{}, EVERYTHING, ODD], ids=["nothing", "everything", "odd"])
def test_the_crate_is_valid_with_any_settings(report, tmp_path):
    crate(report)
    assert crate_issues(tmp_path) == []


def test_the_validator_can_fail(tmp_path):
    crate({})
    Path(CRATE).write_text(Path(CRATE).read_text().replace('"CreateAction"', '"Thing"'))
    assert any("CreateAction" in issue for issue in crate_issues(tmp_path))


def test_the_crate_records_the_run_the_models_and_the_authors():
    graph = crate(EVERYTHING)
    run, root = graph["#run"], graph["./"]
    assert run["instrument"] == root["mainEntity"] and run["result"] == [{"@id": "results/numbers.json"}]
    assert {"@id": "#model-base"} in run["object"] and graph["#model-base"]["version"] == COMMIT
    assert root["author"][0] == {"@id": "https://orcid.org/0000-0002-1825-0097"}
    assert (root["datePublished"], root["identifier"]) == ("2026-03-31", "https://doi.org/10.5281/zenodo.1234567")
    assert root["license"] == {"@id": "https://spdx.org/licenses/CC-BY-4.0"}


def is_valid_cff(content):
    Path("CITATION.cff").write_bytes(content)
    options = ["--builtin-schema", "vendor.citation-file-format", "--default-filetype", "yaml", "CITATION.cff"]
    return CliRunner().invoke(check_jsonschema, options).exit_code == 0


@pytest.mark.parametrize("report", [{}, EVERYTHING, ODD, {"license": "Unicode-3.0"}, {"license": "AGPL-3.0-or-later"}])
def test_the_citation_is_valid_with_any_settings(report):
    content = cover.citation_file(citation(report))
    assert is_valid_cff(content) and not is_valid_cff(content.replace(b"authors:", b"writers:"))


def test_the_citation_holds_what_the_config_gives():
    fields = yaml.safe_load(cover.citation_file(citation(EVERYTHING)))
    assert [fields[key] for key in ("license", "doi", "date-released")] == [
        "CC-BY-4.0",
        "10.5281/zenodo.1234567",
        "2026-03-31",
    ]
    names = [
        (author.get("given-names"), author.get("family-names", author.get("name"))) for author in fields["authors"]
    ]
    assert names == [("Given", "van Family"), ("Its Given", "Other"), (None, "A group")]


def test_the_readme_gives_the_claims_the_command_and_the_cost():
    claim = {
        "id": "a|b",
        "own": True,
        "model": "base",
        "number": "rank.top[0].score",
        "published": "9.4%",
        "verdict": "differs",
    }
    numbers = {
        "claims": [claim],
        "tally": {"reproduced": 0, "differs": 1, "not run": 0},
        "provenance": {"device": "cpu"},
    }
    text = cover.readme(citation({}), numbers, DESCRIPTION).decode()
    assert (
        text.startswith(r"# Heads \<b\> \| \*tails\*")
        and r"| a\|b | base: rank.top\[0\].score | 9.4% | differs |" in text
    )
    assert "\nsh reproduce.sh --model-path 'my run=FOLDER'\n" in text
    assert "| Download | 500.0 MB of weights" in text and "| Memory | 3.0 GB |" in text


def test_only_the_needed_packages_are_recorded_in_a_form_for_any_machine():
    packages = environment.needed_packages([b"def measure():\n    import pypdf.errors"], ["compressed-tensors"])
    lines = environment.requirements(packages).decode().splitlines()
    names = {line.partition("==")[0] for line in lines}
    assert {"torch", "regex", "pypdf", "compressed-tensors"} <= names
    assert not names & {"innerproduct", "pytest", "pip", "bitsandbytes", "triton"}
    assert "torch==2.13.0" in lines and not [line for line in lines if "+" in line]


def test_the_source_has_every_shipped_file():
    listed = subprocess.run(["git", "ls-files", "innerproduct", *KINDS], cwd=REPO, capture_output=True, text=True)
    shipped = {name for name in listed.stdout.splitlines() if (REPO / name).exists()}
    assert shipped - source_files().keys() == set() and "steps/rank.py" in source_files()


def test_the_source_of_a_clone_has_none_of_its_users_files(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "ROOT", tmp_path)
    for name in ("steps/rank.py", "steps/secrets.env", "config/private.yaml", "templates/draft.md"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("")
    Path("steps/linked").symlink_to(REPO / "tests/support")

    def packed():
        return {name for name in source_files() if name.startswith(tuple(KINDS))}

    assert packed() == {"steps/rank.py", "templates/draft.md"}
    subprocess.run("git init -q && git add steps/rank.py && echo >> steps/rank.py", shell=True, check=True)
    assert packed() == source.edited_files() == {"steps/rank.py"}
