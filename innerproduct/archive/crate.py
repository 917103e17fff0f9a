"""The archive's description of itself, as a Workflow RO-Crate."""

import mimetypes
from typing import Any
from urllib.parse import quote

from innerproduct.base.files import sha256

METADATA = "ro-crate-metadata.json"
WORKFLOW = "source/Snakefile"
PROFILE = "https://w3id.org/workflowhub/workflow-ro-crate/1.0"
LANGUAGE = "https://w3id.org/workflowhub/workflow-ro-crate#snakemake"
# The earliest date that a zip can hold. A real one would give the same results other bytes each day.
FIXED_DATE = (1980, 1, 1, 0, 0, 0)


def describe_crate(files: dict[str, bytes], title: str, author: str) -> dict[str, Any]:
    # Not the machine's own table of types, which differs from one to the next.
    types = mimetypes.MimeTypes()
    parts: dict[str, dict[str, Any]] = {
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
    parts[WORKFLOW] |= {
        "@type": ["File", "SoftwareSourceCode", "ComputationalWorkflow"],
        "programmingLanguage": {"@id": LANGUAGE},
    }
    parts["README.md"]["about"] = {"@id": "./"}
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": title,
        "description": "Results of innerproduct, with the workflow that made them. The date is a fixed placeholder.",
        "datePublished": "{:04}-{:02}-{:02}".format(*FIXED_DATE),
        "license": "The workflow in source/ is under the MIT licence. The rest belongs to whoever made this archive.",
        "mainEntity": {"@id": WORKFLOW},
        "hasPart": [{"@id": part["@id"]} for part in parts.values()],
        **({"creditText": author} if author else {}),
    }
    descriptor = {
        "@id": METADATA,
        "@type": "CreativeWork",
        "about": {"@id": "./"},
        "conformsTo": [{"@id": "https://w3id.org/ro/crate/1.1"}, {"@id": PROFILE}],
    }
    language = {
        "@id": LANGUAGE,
        "@type": "ComputerLanguage",
        "name": "Snakemake",
        "identifier": {"@id": "https://doi.org/10.1093/bioinformatics/bts480"},
        "url": {"@id": "https://snakemake.readthedocs.io"},
    }
    # Version 1.1 of the context lacks the first term. Later ones, which a reader may use instead, move the second.
    terms = {
        "sha256": "http://schema.org/sha256",
        "ComputationalWorkflow": "https://bioschemas.org/ComputationalWorkflow",
    }
    context = ["https://w3id.org/ro/crate/1.1/context", terms]
    return {"@context": context, "@graph": [descriptor, root, language, *parts.values()]}
