"""The archive's description of itself, as a Workflow Run RO-Crate."""

import mimetypes
from typing import Any
from urllib.parse import quote

from innerproduct.archive.cover import doi_address, license_address
from innerproduct.archive.description import CRATE, FIXED_DATE, ArchivedModel, Description, Files
from innerproduct.base.files import sha256
from innerproduct.config.citation import Author, Citation
from innerproduct.sources.source import MEASURED

Entity = dict[str, Any]
WORKFLOW = "source/Snakefile"
WORKFLOW_PROFILE = "https://w3id.org/workflowhub/workflow-ro-crate/1.0"
PROFILES = [
    {"@id": address, "@type": "CreativeWork", "name": name, "version": address.rpartition("/")[2]}
    for address, name in {
        "https://w3id.org/ro/wfrun/process/0.5": "Process Run Crate",
        "https://w3id.org/ro/wfrun/workflow/0.5": "Workflow Run Crate",
        WORKFLOW_PROFILE: "Workflow RO-Crate",
    }.items()
]
LANGUAGE = {
    "@id": "https://w3id.org/workflowhub/workflow-ro-crate#snakemake",
    "@type": "ComputerLanguage",
    "name": "Snakemake",
    "identifier": {"@id": "https://doi.org/10.1093/bioinformatics/bts480"},
    "url": {"@id": "https://snakemake.readthedocs.io"},
}
DESCRIPTOR = {
    "@id": CRATE,
    "@type": "CreativeWork",
    "about": {"@id": "./"},
    "conformsTo": [{"@id": "https://w3id.org/ro/crate/1.1"}, {"@id": WORKFLOW_PROFILE}],
}
# Version 1.1 of the context lacks the first term. Later ones, which a reader may use instead, move the second.
TERMS = {"sha256": "http://schema.org/sha256", "ComputationalWorkflow": "https://bioschemas.org/ComputationalWorkflow"}
NO_LICENSE = "The workflow in source/ is under the MIT licence. The rest belongs to whoever made this archive."


def describe_crate(files: Files, citation: Citation, description: Description) -> Entity:
    parts = _files(files)
    parts[WORKFLOW] |= {
        "@type": ["File", "SoftwareSourceCode", "ComputationalWorkflow"],
        "programmingLanguage": _link(LANGUAGE),
        "version": description.packages["innerproduct"],
    }
    parts["README.md"]["about"] = {"@id": "./"}
    authors = [_person(author, place) for place, author in enumerate(citation.authors, start=1)]
    affiliations = [_organization(author.affiliation) for author in citation.authors if author.affiliation]
    models = list(map(_model, description.models))
    terms = citation.license and {
        "@id": license_address(citation.license) or "#license",
        "@type": "CreativeWork",
        "name": citation.license,
    }
    run = {
        "@id": "#run",
        "@type": "CreateAction",
        "name": "The run that made results/",
        "instrument": _link(parts[WORKFLOW]),
        "object": [_link(part) for name, part in parts.items() if name.startswith("project/")] + _links(models),
        "result": [_link(part) for name, part in parts.items() if name.startswith("results/")],
        "agent": _links(authors),
    }
    root = {
        "@id": "./",
        "@type": "Dataset",
        "conformsTo": _links(PROFILES),
        "name": citation.title,
        "description": "Results of innerproduct, with the workflow that made them."
        + ("" if citation.date else " The date is a fixed placeholder."),
        "datePublished": str(citation.date or "{:04}-{:02}-{:02}".format(*FIXED_DATE)),
        "license": _link(terms) if terms else NO_LICENSE,
        "identifier": citation.doi and doi_address(citation.doi),
        "author": _links(authors),
        "mainEntity": _link(parts[WORKFLOW]),
        "mentions": _link(run),
        "hasPart": _links(list(parts.values())),
    }
    entities = [DESCRIPTOR, root, run, *authors, *affiliations, terms, *models, *PROFILES, LANGUAGE, *parts.values()]
    graph = {entity["@id"]: {key: value for key, value in entity.items() if value} for entity in entities if entity}
    return {"@context": ["https://w3id.org/ro/crate/1.1/context", TERMS], "@graph": list(graph.values())}


def _link(entity: Entity) -> Entity:
    return {"@id": entity["@id"]}


def _links(entities: list[Entity]) -> list[Entity]:
    return list(map(_link, entities))


def _files(files: Files) -> dict[str, Entity]:
    types = mimetypes.MimeTypes()  # not the machine's own table, which differs from one to the next
    return {
        name: {
            "@id": quote(name),
            "@type": "File",
            "name": name,
            "contentSize": str(len(content)),
            "encodingFormat": "text/markdown" if name.endswith(".md") else types.guess_type(name)[0] or "text/plain",
            "sha256": sha256(content),
        }
        for name, content in sorted(files.items())
    }


def _person(author: Author, place: int) -> Entity:
    affiliation = author.affiliation and _link(_organization(author.affiliation))
    return {
        "@id": author.orcid or f"#author-{place}",
        "@type": "Person",
        "name": author.name,
        "affiliation": affiliation,
    }


def _organization(name: str) -> Entity:
    return {"@id": f"#organization-{quote(name)}", "@type": "Organization", "name": name}


def _model(model: ArchivedModel) -> Entity:
    hashes = [f"{file} has the SHA-256 {hashed}." for file, hashed in model.weight_hashes.items()]
    return {
        "@id": f"#model-{quote(model.name)}",
        "@type": "CreativeWork",
        "name": model.name,
        "identifier": model.repo,
        "version": model.commit,
        "url": model.commit and f"https://huggingface.co/{model.repo}/tree/{model.commit}",
        "description": " ".join(
            ["A language model.", *(hashes if model.status == MEASURED else ["No weights were read."])]
        ),
    }
