"""A transformers tokenizer that gives llama.cpp's ids, from a GGUF file alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors

from innerproduct.formats.gguf.binary import read_header
from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.pretokenizers import Splitting
from innerproduct.formats.gguf.vocabulary import CONTROL, UNKNOWN, UNUSED, USER_DEFINED, Vocabulary, read_vocabulary

FILLER = re.compile(r"\[PAD\d+\]")  # the converter's name for a row that no token has
NEVER_STRIP = ("<unk>", "<s>", "<|endoftext|>")


def load_tokenizer(paths: Sequence[Path]) -> Any:
    from transformers import PreTrainedTokenizerFast

    from innerproduct.formats.gguf.pieces import PieceTokenizer

    meta = Metadata(paths[0], read_header(paths[0])[0])
    vocabulary = read_vocabulary(meta)
    ids, marks = _ids(meta, vocabulary), _marks(vocabulary)
    options: dict[str, Any] = {
        f"{role}_token": marks[index] for role, index in vocabulary.roles.items() if index in marks
    }
    options |= {"chat_template": vocabulary.template, "clean_up_tokenization_spaces": False}
    if vocabulary.splitting:
        backend = _byte_level(meta, vocabulary, vocabulary.splitting, ids)
        backend.add_tokens(list(marks.values()))
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, **options)
    else:
        tokenizer = PieceTokenizer(vocabulary, ids, marks, **options)
    for role, index in vocabulary.roles.items():
        if index not in marks:  # given as an option, an ordinary token would be cut out of texts as well
            setattr(tokenizer, f"{role}_token", vocabulary.tokens[index])
    return tokenizer


def _ids(meta: Metadata, vocabulary: Vocabulary) -> dict[str, int]:
    ids: dict[str, int] = {}
    for index, (token, kind) in enumerate(zip(vocabulary.tokens, vocabulary.types, strict=True)):
        if not (kind == UNUSED and FILLER.fullmatch(token)) and ids.setdefault(token, index) != index:
            raise meta.refusal(f"has the token {token!r:.40} twice, which llama.cpp refuses. Convert the model again.")
    return ids


def _marks(vocabulary: Vocabulary) -> dict[int, AddedToken]:
    """The tokens that are cut out of a text first, such as <s>."""
    return {
        index: AddedToken(
            token,
            special=kind != USER_DEFINED,
            normalized=False,
            rstrip=vocabulary.strips_after_marks and token not in NEVER_STRIP,
        )
        for index, (token, kind) in enumerate(zip(vocabulary.tokens, vocabulary.types, strict=True))
        if kind in (UNKNOWN, CONTROL, USER_DEFINED)
    }


def _byte_level(meta: Metadata, vocabulary: Vocabulary, splitting: Splitting, ids: dict[str, int]) -> Tokenizer:
    merges = []
    for merge in dict.fromkeys(vocabulary.merges):  # where one is repeated, its first place counts
        left, _, right = merge.partition(" ")
        if left not in ids or right not in ids or left + right not in ids:
            raise meta.refusal(f"has the merge {merge!r:.40}, whose tokens its vocabulary lacks. Convert it again.")
        merges.append((left, right))
    backend = Tokenizer(models.BPE(ids, merges, ignore_merges=splitting.whole_words))
    cuts = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splitting.patterns]
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence([*cuts, as_bytes]), decoders.ByteLevel()
    before, after = ["bos"] * vocabulary.adds_bos, ["eos"] * vocabulary.adds_eos
    backend.post_processor = processors.TemplateProcessing(
        single=[*before, "$A", *after],
        special_tokens=[
            {"id": role, "ids": [vocabulary.roles[role]], "tokens": [vocabulary.tokens[vocabulary.roles[role]]]}
            for role in before + after
        ],
    )
    return backend
