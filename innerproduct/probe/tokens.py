"""Text to token ids and back, without the traps of single tokenizers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, TypedDict

import torch

from innerproduct.base.errors import UnevenTwin, UserError, listing
from innerproduct.formats.transformers_compat import bytes_to_unicode
from innerproduct.sources.fit import check_length

Texts = str | Sequence[str] | Sequence[int] | Sequence[Sequence[int]] | torch.Tensor
SENTENCEPIECE_SPACE = "▁"
# The two ways in which vocabularies spell a byte: SentencePiece's <0xE5>, and GPT-2's one letter for each.
BYTE_PIECE = re.compile("<0x([0-9A-Fa-f]{2})>")
BYTE_OF_LETTER = {letter: byte for byte, letter in bytes_to_unicode().items()}


class TopToken(TypedDict):
    token: str
    id: int
    score: float
    probability: float


@dataclass(frozen=True)
class Word:
    text: str
    ids: list[int]
    pieces: list[str]
    unknown: bool  # the tokenizer fell back on its "unknown" token
    first: int = 0  # the piece that stands for it

    @property
    def id(self) -> int:
        return self.ids[self.first]

    @property
    def piece(self) -> str:
        return self.pieces[self.first]

    @property
    def after_space(self) -> bool:
        """Whether it begins with a space or a line end that is a token of its own."""
        return len(self.ids) > 1 and not self.pieces[0].strip()


@dataclass(frozen=True)
class Example:
    """A prompt and its answers, as the model would meet them in one text. Each answer's first piece is scored."""

    prompt: list[int]
    target: Word
    rival: Word | None = None
    moved: str = ""  # the end of the prompt as typed, which became part of the answers
    twin: list[int] | None = None

    @property
    def unevenly_spaced(self) -> bool:
        """One answer begins a new word and the other goes on with the prompt's last, which is more often a slip."""
        firsts = [word.piece[:1] for word in (self.target, self.rival) if word]
        return any(first == " " for first in firsts) and any(first.isalnum() for first in firsts)


class Tokens:
    def __init__(self, tokenizer: Any, rows: int, context: int | None) -> None:
        self.tokenizer = tokenizer
        self.rows = rows
        self.context = context

    def encode(self, text: str, setting: str = "text", bos: bool = False) -> list[int]:
        """As the model would receive the text: with a BOS token if the tokenizer adds one or `bos` asks, and once."""
        ids = self._checked(self._opened(text, bos), text, setting)
        self.check_fits(len(ids), setting)
        return ids

    def check_fits(self, count: int, setting: str) -> None:
        check_length(_place(setting), count, self.context)

    def rows_of(self, texts: Texts) -> list[list[int]]:
        """A batch of ids, from a text, a list of texts, or ids with or without a batch axis."""
        given: Any = texts.tolist() if hasattr(texts, "tolist") else texts
        if not isinstance(given, str | list | tuple) or not given:
            raise UserError(f"give a text, a list of texts or token ids, and not {given!r:.40}.")
        rows = []
        for number, row in enumerate([given] if isinstance(given, str) or type(given[0]) is int else given):
            row, place = row.tolist() if hasattr(row, "tolist") else row, f"text {number} of the batch"
            if isinstance(row, str):
                row = self.encode(row, place)
            elif not (
                isinstance(row, list | tuple) and row and all(type(i) is int and 0 <= i < self.rows for i in row)
            ):
                raise UserError(f"{place} must be a text, or ids from 0 to {self.rows - 1}, and is {row!r:.40}.")
            self.check_fits(len(row), place)
            rows.append(list(row))
        return rows

    def example(
        self,
        prompt: str,
        target: str | int,
        rival: str | int | None = None,
        *,
        twin: str | None = None,
        bos: bool = False,
        where: str = "",
    ) -> Example:
        """An answer is text or a token's id. `where` stands before a setting's name in messages."""
        answers = {"target": target} if rival is None else {"target": target, "rival": rival}
        ids, moved = self._before(prompt, [*answers.values()], bos, f"{where}prompt")
        words = []
        for setting, answer in answers.items():
            rest = [answer] if isinstance(answer, int) else self._opened(prompt + answer, bos)[len(ids) :]
            words.append(self._word(rest, self.text(*rest) if isinstance(answer, int) else answer, where + setting))
        twin_ids = None if twin is None else self._before(twin, [*answers.values()], bos, f"{where}twin")[0]
        if twin_ids is not None and len(twin_ids) != len(ids):
            raise UnevenTwin(
                f"{_place(where + 'twin')} is {len(twin_ids)} tokens, {self._shown(twin_ids)}, and its prompt is "
                f"{len(ids)}, {self._shown(ids)}. Patching goes position by position, so give them the same number."
            )
        return Example(ids, words[0], None if rival is None else words[1], moved, twin_ids)

    def word(self, text: str, setting: str = "word") -> Word:
        """A word on its own, for its rows in the embedding table. What follows a prompt is found by `example`."""
        ids = self._plain(text)
        if self.text(*ids) != text:
            # SentencePiece puts a space of its own before any text. After another token it does not.
            ids = next((after for after in map(self._after(text), ("\n", "a")) if self.text(*after) == text), ids)
        bare_space = len(ids) > 1 and bool(text.strip()) and not self.text(ids[0]).strip()
        marks_a_word = len(ids) == 2 and self.tokenizer.convert_ids_to_tokens(ids[0]) == SENTENCEPIECE_SPACE
        word = self._word(ids[1:] if bare_space and (marks_a_word or self.text(*ids) != text) else ids, text, setting)
        return replace(word, first=next((index for index, piece in enumerate(word.pieces) if piece.strip()), 0))

    def top(self, scores: torch.Tensor, count: int = 5) -> list[TopToken]:
        """The best tokens, with their probabilities. Empty where a score is NaN or +inf, since there are then none."""
        if scores.shape[:-1].numel() != 1:
            raise UserError(f"top takes one position's scores, such as logits[0, -1], and got {list(scores.shape)}.")
        scores = scores.flatten()
        probabilities = scores.float().softmax(-1)
        ids = [] if probabilities.isnan().any() else best_first(scores, count)
        return [
            {"token": text, "id": token, "score": float(scores[token]), "probability": float(probabilities[token])}
            for token, text in zip(ids, self.pieces(ids), strict=True)
        ]

    @property
    def bos(self) -> int | None:
        token = self.tokenizer.bos_token_id
        return token if token is not None and token < self.rows else None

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
        if isinstance(ids, str):
            raise UserError("pieces takes token ids. For a text, write tokens.pieces(tokens.encode(text)).")
        return [self.text(token) if token >= self.rows or self.in_use[token] else f"<row {token}>" for token in ids]

    @cached_property
    def in_use(self) -> torch.Tensor:
        """For each row of the embedding table, whether any token has it. Tables are often padded with spare rows."""
        used = torch.zeros(self.rows, dtype=torch.bool)
        used[[token for token in self.tokenizer.get_vocab().values() if token < self.rows]] = True
        return used

    def _opened(self, text: str, bos: bool) -> list[int]:
        """With what the tokenizer puts before a text, and nothing that it puts after one."""
        ids = self._plain(text)
        opening = self._opening or ([self.bos] if bos and self.bos is not None else [])
        return ids if ids[: len(opening)] == opening else opening + ids

    @cached_property
    def _opening(self) -> list[int]:
        # Any token of its own will do, and some tokenizers can spell no other text.
        special = set(self.tokenizer.all_special_ids)
        spelt = (self.tokenizer.decode([token]) for token in range(self.rows) if token not in special)
        text = next((text for text in spelt if text.isalnum() and self._plain(text)), "a")
        plain, wrapped = self._plain(text), self.tokenizer(text)["input_ids"]
        return next((wrapped[:at] for at in range(len(wrapped)) if wrapped[at : at + len(plain)] == plain), [])

    def _before(self, prompt: str, answers: list[str | int], bos: bool, setting: str) -> tuple[list[int], str]:
        """The prompt's tokens that no answer changes, and the text of the others."""
        alone = self._checked(self._opened(prompt, bos), prompt, setting)
        texts = [self._opened(prompt + answer, bos) for answer in answers if isinstance(answer, str)]
        shared = len([*takewhile(lambda column: len(set(column)) == 1, zip(alone, *texts, strict=False))])
        moved = self.text(*alone[shared:])
        if not shared:
            raise UserError(
                f"{_place(setting)} joins its answer in the very first token, so nothing comes before it. Lengthen it."
            )
        if moved and len(texts) < len(answers):
            raise UserError(f"{_place(setting)} ends in {moved!r}, which joins one answer but not the other's id.")
        self.check_fits(shared, setting)
        return alone[:shared], moved

    def _word(self, ids: list[int], text: str, setting: str) -> Word:
        self._checked(ids, text, setting)
        unknown = self.tokenizer.unk_token_id in ids and str(self.tokenizer.unk_token) not in text
        return Word(text, ids, self.pieces(ids), unknown)

    def _shown(self, ids: list[int]) -> str:
        return f"[{listing(map(repr, self.pieces(ids)), 40)}]"

    def _plain(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def _after(self, text: str) -> Any:
        return lambda anchor: self._plain(anchor + text)[len(self._plain(anchor)) :]

    def _checked(self, ids: list[int], text: str, setting: str) -> list[int]:
        if not ids:
            raise UserError(f"{_place(setting)} holds {text[:40]!r}, which is empty as tokens. Give it some text.")
        if max(ids) >= self.rows:
            raise UserError(
                f"{_place(setting)} needs token {max(ids)}, but the embedding table has only {self.rows} rows. "
                "Either tokens were added without resize_token_embeddings, or the tokenizer does not belong to "
                "these weights: save the right one beside them."
            )
        return ids


def best_first(values: torch.Tensor, count: int) -> list[int]:
    """The places of the largest values. Ties go to the lowest id, and NaN comes last."""
    values = values.float().nan_to_num(nan=-torch.inf, posinf=torch.inf, neginf=-torch.inf)
    contenders = (values >= values.topk(min(count, len(values))).values[-1]).nonzero()[:, 0]
    return contenders[values[contenders].argsort(descending=True, stable=True)[:count]].tolist()


def _place(setting: str) -> str:
    """A setting of the config has no space in its name, and a line of a file has."""
    return setting if " " in setting else f"inputs.{setting}"


def _bytes_of(pieces: list[str]) -> bytes:
    raw, matches = "".join(pieces), [BYTE_PIECE.fullmatch(piece) for piece in pieces]
    if not any(matches) and set(raw) <= BYTE_OF_LETTER.keys():
        return bytes(BYTE_OF_LETTER[letter] for letter in raw)
    return b"".join(
        bytes.fromhex(match[1]) if match else piece.replace(SENTENCEPIECE_SPACE, " ").encode()
        for piece, match in zip(pieces, matches, strict=True)
    )
