"""The lines under a report's title."""

from innerproduct.config.citation import Citation

Phrase = tuple[str, str | None]  # its text, and the address that it links to


def credit_lines(citation: Citation) -> list[list[Phrase]]:
    """A line for each author of whom more than the name is known, then one for the date, licence and DOI."""
    lines: list[list[Phrase]] = [
        [(author.name, None), (author.affiliation or "", None), (author.orcid or "", author.orcid)]
        for author in citation.authors
        if author.affiliation or author.orcid
    ]
    doi = citation.doi and f"https://doi.org/{citation.doi}"
    licence = f"Licence: {citation.license}" if citation.license else ""
    lines.append([(str(citation.date or ""), None), (licence, None), (doi or "", doi)])
    return [kept for line in lines if (kept := [phrase for phrase in line if phrase[0]])]
