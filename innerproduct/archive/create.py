"""Write an archive. The same results give the same bytes, and so the same name."""

import io
import itertools
import stat
import zipfile
from pathlib import Path

from innerproduct.archive import cover, environment
from innerproduct.archive.contents import Contents
from innerproduct.archive.crate import describe_crate
from innerproduct.archive.description import (
    CHECKSUMS,
    CRATE,
    DESCRIPTION,
    FIXED_DATE,
    NUMBERS,
    ArchivedModel,
    Description,
    Drawing,
    Files,
    fingerprint,
)
from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.files import sha256, to_json, write
from innerproduct.base.fonts import font_files
from innerproduct.base.hashes import check_unchanged
from innerproduct.base.paths import RESULTS
from innerproduct.base.redact import without_home
from innerproduct.base.terminal import say
from innerproduct.config.citation import read_citation
from innerproduct.config.settings import Settings
from innerproduct.formats.registry import TRANSFORMERS
from innerproduct.pipeline.cache import load
from innerproduct.pipeline.plan import Plan
from innerproduct.pipeline.publish import read_receipt
from innerproduct.pipeline.run import SHARED
from innerproduct.report.article import pandoc
from innerproduct.results.numbers import parse_numbers
from innerproduct.results.stored import ModelResults, Numbers, steps_of
from innerproduct.sources.resolve import Resolver
from innerproduct.sources.source import Source


def write_archive(settings: Settings, plan: Plan) -> Path:
    files = _results()
    contents = Contents(settings, plan, home_is_public=without_home(files[NUMBERS]) != files[NUMBERS])
    check_unchanged(plan.stamps())  # or new code would lie beside an old number
    files |= contents.files
    numbers, citation = parse_numbers(files[NUMBERS], NUMBERS), read_citation(settings.report)
    description = _describe(settings, plan, numbers, files)
    files |= {
        DESCRIPTION: description.to_bytes(),
        "README.md": cover.readme(citation, numbers, description),
        "CITATION.cff": cover.citation_file(citation),
        "requirements.txt": environment.requirements(description.packages),
        cover.SCRIPT: cover.script(description),
    }
    files[CRATE] = to_json(describe_crate(files, citation, description), indent=1).encode()
    files[CHECKSUMS] = "".join(f"{sha256(content)}  {name}\n" for name, content in sorted(files.items())).encode()
    if sum(map(len, files.values())) > limits.ARCHIVE_BYTES or len(files) > limits.ARCHIVE_ENTRIES:
        raise UserError(
            f"the archive would pass the limit of {limits.ARCHIVE_BYTES:,} bytes or {limits.ARCHIVE_ENTRIES:,} files."
        )
    packed, stem = pack(files), f"archive-{fingerprint(files[CHECKSUMS])}"
    # A file of this name that holds something else was changed by someone, and is theirs.
    names = (RESULTS / f"{stem}{f'-{count}' if count > 1 else ''}.zip" for count in itertools.count(1))
    path = next(path for path in names if not path.exists() or path.read_bytes() == packed)
    if not path.exists():
        write(path, packed)
    _list_files(contents, plan)
    return path


def pack(files: Files) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name, FIXED_DATE)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _results() -> Files:
    # The published config holds paths as they were typed. The archive has its own, without them.
    published = {name: hashed for name, hashed in read_receipt().files.items() if name != "config.yaml"}
    files = {name: (RESULTS / name).read_bytes() for name in published}
    for name in (name for name, content in files.items() if sha256(content) != published[name]):
        raise UserError(f"{RESULTS / name} changed while it was being archived. Run again.")
    return {f"results/{name}": content for name, content in files.items()}


def _describe(settings: Settings, plan: Plan, numbers: Numbers, files: Files) -> Description:
    # The plan has only an estimate of a model that was still to be downloaded.
    fetched = [entry for entry in settings.models if plan.sources[entry.name].lacks_files]
    exact = Resolver({}, loads_here=False).resolve(fetched, download=False, tolerated=plan.sources)
    sources = (plan.sources | {source.name: source for source in exact}).values()
    code = [files[name] for name in files if name.endswith(".py") and name.startswith(("project/", "source/steps/"))]
    code += [file.read_bytes() for each in sources if each.trust_remote_code for file in Path(each.folder).glob("*.py")]
    libraries = [method.library for method in TRANSFORMERS.methods if method.library]
    extras = [library for library in libraries if any(library in repr(each.settings) for each in sources)]
    machine = environment.machine()
    if SHARED.exists():  # jobs have run on a cluster, whose processors are not this machine's
        machine.pop(environment.PROCESSOR_MODEL, None)
    if "article" in settings.report:
        machine[environment.PANDOC] = pandoc.version()
    tables, drawings = _layout(plan)
    return Description(
        models=[_model(source, numbers["models"][source.name]) for source in sources],
        machine=machine,
        packages=environment.needed_packages(code, extras),
        fonts=[file.name for file in font_files(settings.report.get("fonts"))],
        tables=tables,
        drawings=drawings,
    )


def _model(source: Source, results: ModelResults) -> ArchivedModel:
    hashes = source.weight_hashes or next(
        (each["weight_hashes"] for each in steps_of(results).values() if "weight_hashes" in each), {}
    )
    stored = sum(file.stat().st_size for file in source.paths if file.exists())
    return ArchivedModel(
        source.name, source.status, source.repo, source.commit, source.identity, hashes, stored, source.loaded_bytes
    )


def _layout(plan: Plan) -> tuple[dict[str, list[str]], list[Drawing]]:
    """What it takes to draw the plots and the report again from numbers.json and the tables."""
    contents, plots = plan.contents, {job.path: job for job in plan.jobs.values() if job.plot}
    keys: dict[object, list[str | int]] = {entry: ["foundations", step] for step, entry in contents.foundations.items()}
    for model, entries in contents.results.items():
        keys |= {entry: ["models", model, step] for step, entry in entries.items()}
    keys |= {
        entry: ["comparisons", place]
        for place, (_, _, entry) in enumerate(contents.comparisons)
        if isinstance(entry, str)
    }
    tables: dict[str, list[str]] = {folder: [] for folder in plan.layout}
    drawings = []
    for folder, entry in ((folder, entry) for folder, entries in plan.layout.items() for entry in entries):
        if (job := plots.get(entry)) and job.plot:
            drawings.append(Drawing(folder, job.plot, [keys.get(need, []) for need in job.needs]))
        else:
            tables[folder] += load(entry).files
    return tables, drawings


def _list_files(contents: Contents, plan: Plan) -> None:
    say("Of your own files, the archive holds the config and the lock" + (", and:" if contents.packed else " alone."))
    for name, remark in sorted(contents.packed.items()):
        say(f"  {name} ({remark})" if remark else f"  {name}")
    for name, reason in sorted(contents.left_out.items()):
        say(f"Not packed, so a re-run will lack it: {name}, because {reason}.")
    for title in plan.uncached():
        say(f"{title} started a process or used the network. What it read in that way is not packed.")
