"""What a reader should know about a checkpoint that loads all the same."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from innerproduct.base.errors import UserError, listing
from innerproduct.formats.parameter_names import Parameters
from innerproduct.formats.registry import open_weights

if TYPE_CHECKING:
    from innerproduct.probe.model import Model


def oddities(model: Model) -> list[str]:
    source = model.source
    other_copies = [_against(model, files) for files in source.passed_over] if not source.base else []
    return [note for note in (_tokens_without_rows(model), *other_copies) if note]


def _tokens_without_rows(model: Model) -> str | None:
    rows, vocabulary = len(model.table), model.tokenizer.get_vocab()
    beyond = sorted((token for token, number in vocabulary.items() if number >= rows), key=vocabulary.get)
    if not beyond:
        return None
    return (
        f"The tokenizer is larger than the embedding table, which has {rows:,} rows: there is no row for "
        f"{listing(map(repr, beyond), 3)}. Tokens were added without resize_token_embeddings, or it is another "
        "model's tokenizer. Text with such a token cannot be measured."
    )


def _against(model: Model, files: list[str]) -> str | None:
    """A .bin file also holds tied tensors under their second names, so only those that were read are compared."""
    read, both = model.weights, f"{listing(files, 1)} and {listing(model.source.files, 1)}"
    try:
        other = Parameters(open_weights(replace(model.source, files=files)), read.skeleton)
        differing = [
            name for name in read.tensors if name not in other.tensors or not _same(read.read(name), other.read(name))
        ]
    except UserError as error:
        return f"{both} could not be compared: {error}"
    if differing:
        return f"{both} differ, in {listing(differing, 2)}. One of them may be left over from an earlier save."
    return None


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a.float(), b.float(), rtol=0, atol=0, equal_nan=True)
