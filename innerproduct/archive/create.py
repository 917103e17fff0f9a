"""Write an archive. The same results give the same bytes, and so the same name."""

import io
import itertools
import stat
import zipfile
from pathlib import Path

from innerproduct.archive.contents import gather
from innerproduct.archive.crate import FIXED_DATE, METADATA, describe_crate
from innerproduct.base.files import sha256, to_json, write
from innerproduct.base.paths import RESULTS
from innerproduct.config.settings import Settings
from innerproduct.pipeline.plan import Plan

CHECKSUMS = "SHA256SUMS"


def write_archive(config: Settings, plan: Plan) -> Path:
    files, report = gather(config, plan), config.report
    files[METADATA] = to_json(describe_crate(files, report["title"], report["author"]), indent=1).encode()
    files[CHECKSUMS] = "".join(f"{sha256(content)}  {name}\n" for name, content in sorted(files.items())).encode()
    packed = pack(files)
    stem = f"archive-{fingerprint(files[CHECKSUMS])}"
    # A file of this name that holds something else was changed by someone, and is theirs.
    names = (RESULTS / f"{stem}{f'-{count}' if count > 1 else ''}.zip" for count in itertools.count(1))
    path = next(path for path in names if not path.exists() or path.read_bytes() == packed)
    if not path.exists():
        write(path, packed)
    return path


def fingerprint(checksums: bytes) -> str:
    return sha256(checksums)[:12]


def pack(files: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name, FIXED_DATE)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()
