"""A model that is split over several files."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from innerproduct.base.errors import listing
from innerproduct.formats.errors import PartMissing, damaged
from innerproduct.formats.gguf.binary import Placed, read_header
from innerproduct.formats.gguf.metadata import Metadata

PART = re.compile(r"(?P<stem>.*)-(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\.gguf)", re.IGNORECASE)


def parts_of(name: str, names: Collection[str]) -> list[str]:
    """All the files of the model that `name` is a part of, in order. `names` are the files that exist."""
    part = PART.fullmatch(name)
    if not part or not 1 <= int(part["number"]) <= int(part["count"]):
        return [name]
    parts = [f"{part['stem']}-{n + 1:05}-of-{part['count']}{part['suffix']}" for n in range(int(part["count"]))]
    known = set(names)
    if missing := [file for file in parts if file not in known]:
        cause = f"{name} is one of {len(parts)} parts, but {listing(missing)} is missing"
        raise PartMissing(f"{cause}. Copy or download it.", missing)
    return parts


def read_parts(paths: Sequence[Path]) -> tuple[Metadata, dict[str, Placed]]:
    """The first part's metadata, which is the model's, and the tensors of all."""
    headers = [read_header(path) for path in paths]
    tensors: dict[str, Placed] = {}
    for number, (path, (values, placed)) in enumerate(zip(paths, headers, strict=True)):
        part = Metadata(path, values)
        own, count = part.whole("split.no", 0, least=0), part.whole("split.count", 1, least=0) or 1
        if (own, count) != (number, len(paths)):
            raise part.refusal(
                f"is part {own + 1} of {count} of a split model, but was found as part {number + 1} of {len(paths)}. "
                "Keep all parts in one folder, under the names that they were written with."
            )
        if twice := sorted(tensors.keys() & placed.keys()):
            raise damaged(path, f"an earlier part also holds {listing(twice, 3)}")
        tensors |= placed
    metadata = Metadata(paths[0], headers[0][0])
    if (promised := metadata.whole("split.tensors.count", len(tensors), least=0)) != len(tensors):
        raise metadata.refusal(
            f"promises {promised:,} tensors, but its parts hold {len(tensors):,}. Use the parts of one split."
        )
    return metadata, tensors
