"""What a stranger meets first in an archive: its README, its citation, and the script that re-runs it."""

import math
import re
import shlex
from pathlib import Path
from urllib.parse import quote

import jinja2
import yaml

from innerproduct.archive.description import ENVIRONMENT, Description
from innerproduct.archive.environment import PANDOC
from innerproduct.config.citation import Author, Citation
from innerproduct.results.numbers import tally_sentence
from innerproduct.results.stored import Numbers
from innerproduct.sources.source import MEASURED
from innerproduct.text import visible

SCRIPT = "reproduce.sh"
CLAIMS_SHOWN = 30
# Rounded up from the default run in docs/speed.md.
MEMORY_BESIDE_WEIGHTS, SECONDS_TO_START, SECONDS_PER_GB = 2_000_000_000, 90, 60
# The format's schema lists the licences that SPDX had in 2021, and these are among them. Another is given by address.
CFF_LICENSES = re.compile(
    r"CC0-1\.0|CC-BY(-NC)?(-SA|-ND)?-[1-4]\.0|MIT|ISC|Apache-2\.0|BSD-[23]-Clause|MPL-2\.0|ODbL-1\.0|Unlicense"
    r"|[AL]?GPL-3\.0-(only|or-later)"
)
CFF_DOI = re.compile(r"[\w:/;.()\[\]\\-]+", re.ASCII)


def readme(citation: Citation, numbers: Numbers, description: Description) -> bytes:
    measured = [model for model in description.models if model.status == MEASURED]
    sizes = sorted(model.loaded_bytes for model in measured)
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"text": _as_text, "quoted": shlex.quote}
    return (
        environment.from_string(Path(__file__).with_name("readme.md").read_text("utf-8"))
        .render(
            citation=citation,
            claims=numbers["claims"],
            own=[claim for claim in numbers["claims"] if claim["own"]],
            shown=CLAIMS_SHOWN,
            tally=tally_sentence(numbers["tally"]),
            models=description.models,
            folders=dict.fromkeys(model.name.partition("@")[0] for model in measured if not model.commit),
            device=numbers["provenance"]["device"],
            fonts=description.fonts,
            environment=ENVIRONMENT,
            download=sum({model.identity: model.stored_bytes for model in measured if model.commit}.values()),
            memory=MEMORY_BESIDE_WEIGHTS + sum(sizes[-2:]),  # two models are measured at once
            minutes=math.ceil((SECONDS_TO_START + SECONDS_PER_GB * sum(sizes) / 1e9) / 60),
        )
        .encode()
    )


def _as_text(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&$~]", r"\\\g<0>", visible(str(value)))


def script(description: Description) -> bytes:
    text = Path(__file__).with_name(SCRIPT).read_text("utf-8")
    minor = description.machine["python"].rpartition(".")[0]
    values = {"PYTHON": minor, "ENVIRONMENT": ENVIRONMENT, "PANDOC": description.machine.get(PANDOC, "")}
    return re.sub("@([A-Z]+)@", lambda name: values[name[1]], text).encode()


def citation_file(citation: Citation) -> bytes:
    fields = {
        "cff-version": "1.2.0",
        "message": "If you use these results, please cite them as below.",
        "type": "dataset",
        "title": citation.title,
        "authors": list(map(_cff_author, dict.fromkeys(citation.authors or [Author("anonymous")]))),
        "date-released": citation.date and citation.date.isoformat(),
        "doi": citation.doi if CFF_DOI.fullmatch(citation.doi or "") else None,
        "url": citation.doi and doi_address(citation.doi),
    }
    if citation.license and CFF_LICENSES.fullmatch(citation.license):
        fields["license"] = citation.license
    elif citation.license:
        fields["message"] = f"{fields['message']} Their licence is {citation.license}."
        fields["license-url"] = license_address(citation.license)
    given = {key: value for key, value in fields.items() if value}
    return yaml.safe_dump(given, sort_keys=False, allow_unicode=True).encode()


def _cff_author(author: Author) -> dict[str, str]:
    """A bare name may be a group's, so it stays whole. A person's is split as BibTeX would split it."""
    if not (author.orcid or author.affiliation):
        return {"name": author.name}
    family, comma, given = author.name.partition(",")
    if not comma:
        words = author.name.split()
        start = next((place for place, word in enumerate(words) if word.islower()), len(words) - 1)
        given, family = " ".join(words[:start]), " ".join(words[start:])
    fields = {"family-names": family, "given-names": given, "orcid": author.orcid, "affiliation": author.affiliation}
    return {key: value.strip() for key, value in fields.items() if value and value.strip()}


def doi_address(doi: str) -> str:
    return f"https://doi.org/{quote(doi)}"


def license_address(name: str) -> str | None:
    """None for a licence of the author's own."""
    return None if name.startswith("LicenseRef") else f"https://spdx.org/licenses/{name.removesuffix('+')}"
