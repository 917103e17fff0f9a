"""One name for all that a model's numbers depend on, by which its results are cached."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError
from innerproduct.base.files import digest
from innerproduct.base.hashes import Hashes, Stamp, check_unchanged, stamp
from innerproduct.sources.examine import Examiner
from innerproduct.sources.source import Source


def identify_folder(found: Examiner, hashes: Hashes | None) -> Source:
    """Without `hashes`, a file's stamp stands for its content."""
    source, folder = found.source, found.files.folder
    weights = {name: folder / name for name in source.files}
    others = found.chat | {name: folder / name for files in source.passed_over for name in files}
    weight_hashes = _hash(weights, hashes)
    main = digest(weight_hashes, _hash(found.small, hashes))
    further = _depends_on(source) | _hash(others, hashes)
    check_unchanged(found.looked_into)
    return replace(
        source,
        identity=digest(main, further) if further else main,
        former_identity=main,
        not_read_stamps={} if source.file_named else {name: stamp(folder / name) for name in source.not_read},
        weight_hashes=weight_hashes if hashes else {},
        stamps=_stamps(weights | found.small | others, hashes) | (source.base.stamps if source.base else {}),
    )


def identify_commit(found: Examiner, commit: str) -> Source:
    source, files, further = found.source, found.files, _depends_on(found.source)
    if source.file or files.under:
        further["files"] = [files.under, source.files]
    if not files.download:
        further["cached"] = sorted(found.small | found.chat)
    identity, stamps = digest(commit, further) if further else commit, source.base.stamps if source.base else {}
    return replace(source, commit=commit, identity=identity, stamps=stamps, listed=bool(files.download))


def identify_code(source: Source, hashes: Hashes | None) -> Source:
    """Of an architecture that runs its own code."""
    code = {path.name: path for path in Path(source.config_file).parent.glob("*.py")}
    return replace(source, identity=digest(_hash(code, hashes), source.code_commits), stamps=_stamps(code, hashes))


def _depends_on(source: Source) -> dict[str, Any]:
    found = {"base": source.base and source.base.identity, "code": source.code_commits, "fault": source.fault}
    return {key: value for key, value in found.items() if value}


def _hash(files: dict[str, Path], hashes: Hashes | None) -> dict[str, str]:
    try:
        return {name: hashes.sha256(path) if hashes else digest(stamp(path)) for name, path in files.items()}
    except OSError as error:
        raise UserError(f"{Path(error.filename or '').name} cannot be read: {error.strerror}.") from None


def _stamps(files: dict[str, Path], hashes: Hashes | None) -> dict[str, Stamp]:
    return {str(path): hashes.stamps[str(path)] if hashes else stamp(path) for path in files.values()}
