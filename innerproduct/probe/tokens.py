"""Text to token ids and back, without the traps of single tokenizers."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from transformers.convert_slow_tokenizer import bytes_to_unicode

from innerproduct.base.errors import UserError
from innerproduct.sources.fit import check_length

SENTENCEPIECE_SPACE = "▁"
# The two ways in which vocabularies spell a byte: SentencePiece's <0xE5>, and GPT-2's one letter for each.
BYTE_PIECE = re.compile("<0x([0-9A-Fa-f]{2})>")
BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}


@dataclass(frozen=True)
class Word:
    text: str
    ids: list[int]
    pieces: list[str]
    unknown: bool  # the tokenizer fell back on its "unknown" token
    after_space: bool  # a model would write its leading space as a token of its own

    @property
    def first(self) -> int:
        """Where the piece stands that is scored when the word is a target: the first that is more than a space."""
        return next((index for index, piece in enumerate(self.pieces) if piece.strip()), 0)

    @property
    def id(self) -> int:
        return self.ids[self.first]


class Tokens:
    def __init__(self, tokenizer: Any, rows: int, context: int | None) -> None:
        self.tokenizer = tokenizer
        self.rows = rows
        self.context = context

    def encode(self, text: str, setting: str) -> list[int]:
        """As the model would receive the text, with a BOS token if the tokenizer adds one."""
        ids = self._checked(self.tokenizer(text, verbose=False)["input_ids"], text, setting)
        check_length(f"inputs.{setting}", len(ids), self.context)
        return ids

    def word(self, text: str, setting: str) -> Word:
        ids = self._plain(text)
        if self.text(*ids) != text:
            # SentencePiece puts a space of its own before any text. After another token it does not.
            ids = next((after for after in map(self._after(text), ("\n", "a")) if self.text(*after) == text), ids)
        bare_space = len(ids) > 1 and bool(text.strip()) and not self.text(ids[0]).strip()
        after_space = bare_space and self.text(*ids) == text
        marks_a_word = len(ids) == 2 and self.tokenizer.convert_ids_to_tokens(ids[0]) == SENTENCEPIECE_SPACE
        if bare_space and (marks_a_word or not after_space):
            ids = ids[1:]
        self._checked(ids, text, setting)
        unknown = self.tokenizer.unk_token_id in ids and str(self.tokenizer.unk_token) not in text
        return Word(text, ids, self.pieces(ids), unknown, after_space)

    def text(self, *ids: int) -> str:
        r"""With the leading space that SentencePiece drops when it decodes. Part of a character is its bytes: \xe5."""
        pieces = [piece or "" for piece in self.tokenizer.convert_ids_to_tokens(list(ids))]
        raw = "".join(pieces)
        if ids and not raw:
            return f"<row {ids[0]}>"
        decoded = self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
        if "\ufffd" in decoded:
            decoded = _bytes_of(pieces).decode(errors="backslashreplace")
        spaces = len(raw) - len(raw.lstrip(SENTENCEPIECE_SPACE))
        return " " * spaces + decoded.lstrip(" " + SENTENCEPIECE_SPACE) if spaces else decoded

    def pieces(self, ids: list[int]) -> list[str]:
        return [self.text(token) if token >= self.rows or self.in_use[token] else f"<row {token}>" for token in ids]

    @cached_property
    def in_use(self) -> torch.Tensor:
        """For each row of the embedding table, whether any token has it. Tables are often padded with spare rows."""
        used = torch.zeros(self.rows, dtype=torch.bool)
        used[[token for token in self.tokenizer.get_vocab().values() if token < self.rows]] = True
        return used

    def _plain(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _after(self, text: str) -> Any:
        return lambda anchor: self._plain(anchor + text)[len(self._plain(anchor)) :]

    def _checked(self, ids: list[int], text: str, setting: str) -> list[int]:
        if not ids:
            raise UserError(f"inputs.{setting} holds {text[:40]!r}, which is empty as tokens. Give it some text.")
        if max(ids) >= self.rows:
            raise UserError(
                f"inputs.{setting} needs token {max(ids)}, but the embedding table has only {self.rows} rows. "
                "Either tokens were added without resize_token_embeddings, or the tokenizer does not belong to "
                "these weights: save the right one beside them."
            )
        return ids


def _bytes_of(pieces: list[str]) -> bytes:
    raw, matches = "".join(pieces), [BYTE_PIECE.fullmatch(piece) for piece in pieces]
    if not any(matches) and set(raw) <= BYTE_OF_LETTER.keys():
        return bytes(BYTE_OF_LETTER[letter] for letter in raw)
    return b"".join(
        bytes.fromhex(match[1]) if match else piece.replace(SENTENCEPIECE_SPACE, " ").encode()
        for piece, match in zip(pieces, matches, strict=True)
    )
