"""The authors, licence, DOI and date of a report."""

import datetime
from pathlib import Path

import pytest

from innerproduct.base.errors import UserError
from innerproduct.config.citation import Author, read_citation
from innerproduct.config.settings import load_config


def citation(report):
    Path("config.yaml").write_text(f"report: {report}")
    return read_citation(load_config().report)


def test_each_setting_is_read_as_people_paste_it():
    read = citation(
        "{author: [First Author, {name: Second Author, orcid: 'orcid.org/0000-0002-1694-233x'}],"
        " license: cc by 4.0, doi: 'https://doi.org/10.5281/zenodo.10', date: 2026-03-31}"
    )
    assert read.authors == (Author("First Author"), Author("Second Author", "https://orcid.org/0000-0002-1694-233X"))
    assert (read.license, read.doi, read.date) == ("CC-BY-4.0", "10.5281/zenodo.10", datetime.date(2026, 3, 31))
    assert citation("{author: 'Author, First'}").authors == (Author("Author, First"),)
    assert citation("{}").authors == ()


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ("{author: [{name: A, orcid: 0000-0002-1825-0098}]}", "check digit"),
        ("{author: [{name: A, orcid: 1825}]}", "One is written as"),
        ("{author: [{orcid: 0000-0002-1825-0097}]}", "needs `name:`"),
        ("{license: free}", "SPDX"),
        ("{doi: zenodo.10}", "not a DOI"),
        ("{date: 03/04/2026}", "year, month and day"),
    ],
)
def test_a_slip_is_refused(report, message):
    with pytest.raises(UserError, match=message):
        citation(report)
