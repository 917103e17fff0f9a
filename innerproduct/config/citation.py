"""What a reader needs to cite the work: its title, authors, licence, DOI and date, from the `report` settings."""

import datetime
import re
from dataclasses import dataclass
from typing import Any, cast

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from innerproduct.base.errors import UserError
from innerproduct.config.article import Article, read_article
from innerproduct.config.fields import Person, ReportSettings
from innerproduct.config.schema import check, load_schema

ORCID = re.compile(r"(?:(?:HTTPS?://)?(?:WWW\.)?ORCID\.ORG/)?((?:[0-9]{4}-){3}[0-9]{3}[0-9X])/?")
DOI = re.compile(r"(?i:(?:https?://)?(?:dx\.)?doi\.org/|doi:\s*)?(10\.[0-9]{4,9}(?:\.[0-9]+)?/\S+)")


@dataclass(frozen=True)
class Author:
    name: str
    orcid: str | None = None  # as an address: https://orcid.org/0000-0002-1825-0097
    affiliation: str | None = None


@dataclass(frozen=True)
class Citation:
    title: str
    authors: tuple[Author, ...]
    license: str | None  # an SPDX identifier: CC-BY-4.0
    doi: str | None  # without an address before it: 10.5281/zenodo.1234567
    date: datetime.date | None

    @property
    def byline(self) -> str:
        return ", ".join(author.name for author in self.authors)


def read_citation(report: ReportSettings) -> Citation:
    """An article's front matter gives what the settings leave out."""
    if article := read_article(report):
        schema = load_schema("report")["properties"]
        given = {key: value for key, value in report.items() if value != schema.get(key, {}).get("default")}
        report = cast(ReportSettings, {"author": "", **_front_matter(article), **given})
    typed = report["author"]
    people = [typed] if isinstance(typed, str) else typed
    return Citation(
        title=report["title"],
        authors=tuple(_author(person) for person in people if person),
        license=_license(report["license"]) if "license" in report else None,
        doi=_doi(report["doi"]) if "doi" in report else None,
        date=_date(report["date"]) if "date" in report else None,
    )


def _front_matter(article: Article) -> dict[str, Any]:
    """Pandoc allows more than the config does: any other key of an author, and a date in words."""
    typed = article.front_matter
    settings = {key: typed[key] for key in ("license", "doi") if typed.get(key)} | {"title": article.title}
    if re.fullmatch(r"\d{4}-\d\d-\d\d", str(typed.get("date"))):
        settings["date"] = typed["date"]
    if people := typed.get("author") or typed.get("authors"):
        settings["author"] = [
            {key: person[key] for key in ("name", "orcid", "affiliation") if key in person}
            if isinstance(person, dict)
            else person
            for person in (people if isinstance(people, list) else [people])
        ]
    check(settings, load_schema("report"), f"the front matter of {article.file}")
    return settings


def _author(person: str | Person) -> Author:
    if isinstance(person, str):
        return Author(person)
    return Author(person["name"], _orcid(person["orcid"]) if "orcid" in person else None, person.get("affiliation"))


def _orcid(typed: str) -> str:
    found = ORCID.fullmatch(typed.strip().upper())
    if found is None:
        raise UserError(f"an author has the ORCID {typed!r}. One is written as 0000-0002-1825-0097.")
    *digits, last = list(found[1].replace("-", ""))
    total = sum(int(digit) * 2**power for power, digit in enumerate(reversed(digits), start=1))
    if last != "0123456789X"[(12 - total) % 11]:  # ISO 7064, MOD 11-2
        raise UserError(f"an author has the ORCID {typed!r}, whose check digit is wrong. Look for a slip in it.")
    return f"https://orcid.org/{found[1]}"


def _license(typed: str) -> str:
    try:
        return canonicalize_license_expression("-".join(typed.split()))  # Creative Commons prints "CC BY 4.0"
    except InvalidLicenseExpression:
        raise UserError(
            f"the `license` is {typed!r}, which is not the SPDX identifier of a licence. Use one such as CC-BY-4.0."
        ) from None


def _doi(typed: str) -> str:
    found = DOI.fullmatch(typed.strip())
    if found is None:
        raise UserError(f"the `doi` is {typed!r}, which is not a DOI. One is written as 10.5281/zenodo.1234567.")
    return found[1]


def _date(typed: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(typed.strip())
    except ValueError:
        raise UserError(f"the `date` is {typed!r}. Write the year, month and day, as in 2026-03-31.") from None
