"""GGUF: one file, or the parts of one, that holds a model's weights, settings and tokenizer."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from innerproduct.formats.container import Checkpoint, Container, Description, Locate
from innerproduct.formats.gguf.binary import read_start
from innerproduct.formats.gguf.description import check_kind, describe
from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.parts import parts_of
from innerproduct.formats.protocol import Weights

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

PART_NUMBER = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)", re.IGNORECASE)
# A vision projector, or an importance matrix. A model that was made with one also names its type, such as Q4_K_M.
NOT_A_MODEL = re.compile(r"mmproj|^(?!.*q\d).*imatrix")


@dataclass(frozen=True)
class Gguf(Container):
    self_contained = True
    text_only = True
    start_bytes = 2**18  # converters write the architecture and the tokenizer's kind before the long lists

    def find(self, names: Collection[str]) -> list[str]:
        files = [
            name for name in sorted(names) if name.lower().endswith(".gguf") and name[0] != "." and "/" not in name
        ]
        first_parts = {PART_NUMBER.sub("", name): name for name in reversed(files)}
        return sorted(name for name in first_parts.values() if not NOT_A_MODEL.search(name.lower()))

    def files(self, name: str, names: Collection[str], locate: Locate) -> list[str]:
        return parts_of(name, names)

    def check_start(self, name: str, start: bytes) -> None:
        meta = Metadata(Path(name), read_start(Path(name), start))
        if meta.has("general.architecture"):
            check_kind(meta)

    def describe(self, checkpoint: Checkpoint) -> Description:
        return describe(checkpoint.paths)

    def open(self, checkpoint: Checkpoint) -> Weights:
        from innerproduct.formats.gguf.reader import GgufWeights

        return GgufWeights(checkpoint.paths)

    def tokenizer(self, checkpoint: Checkpoint) -> "PreTrainedTokenizerBase":
        from innerproduct.formats.gguf.tokenizer import load_tokenizer

        return load_tokenizer(checkpoint.paths)

    def comparable(self, text: str) -> str:
        """llama.cpp neither normalises a text nor asks whether it begins with a space. Its converter spells the
        "▁" of an added token as the space that it stands for.
        """
        return unicodedata.normalize("NFC", text).replace("▁", " ").lstrip()
