"""Look for a text to which two tokenizers give other ids."""

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from innerproduct.diff.effect import BUILT_IN_TEXT
from innerproduct.sources.source import Source

# Where pre-tokenizers part ways.
AWKWARD = [
    "I'm sure they'll say it's HE'S, don't WE'VE",
    "1 12 123 1234 12345 1234567 3.14159 1,000,000 2024-01-05 0x1F",
    "a  b   c    d\te\t\tf \n g\n\nh\n\n\ni\r\nj  \n",
    "CamelCaseName snake_case_name UPPER lower MiXeD a1b2",
    "...!!! ?! --> <=> ((a)) [b] {c} 'd' \"e\" #$%&*/\\|~^@",
    "🙂 👩‍🔬 🇫🇷 ½ ² ﬁ Ａｂｃ １２３ ก็ หนึ่ง हिन्दी 한국어",
]
# llama.cpp neither normalises a text nor tells whether it begins with a space, so a right GGUF file differs on these.
NOT_FOR_GGUF = [" leading space", "  two", "\nnew line", "e\u0301 A\u030a \u212b \u1112\u1161\u11ab"]

Encode = Callable[[list[str]], list[list[int]]]


@dataclass(frozen=True)
class OtherIds:
    where: list[str]  # the parts of the tokenizer that differ
    example: dict[str, Any]


def find_other_ids(a: Any, b: Any, sources: tuple[Source, Source], text: str, new: set[int]) -> OtherIds | None:
    """A text that uses a `new` token is meant to get other ids.

    transformers rebuilds some tokenizers, and leaves out steps that their tokenizer.json has, while other programs
    follow the file. So a side's ids are right if they are those of the other's tokenizer, or of the other's file.
    """
    gguf, files = any(source.gguf for source in sources), [_file(source) for source in sources]
    loaded = [_as_loaded(one) for one in (a, b)]
    parts = ["tokenizer"] if gguf else _parts_that_differ(*(_definition(one) for one in (a, b)))
    probes = [token.content for id_, token in a.added_tokens_decoder.items() if id_ not in new]
    probes += [*AWKWARD, *dict.fromkeys(re.findall(r"(?s).{1,200}", BUILT_IN_TEXT.read_text("utf-8") + text))]
    probes += _every_token(a) if parts else []
    if gguf:
        probes = [kept for one in probes if (kept := unicodedata.normalize("NFC", one).lstrip())]
        plain = int(sources[0].gguf)
        excuses = [(1 - plain, _as_saved(file)) for file in files[plain : plain + 1] if file]
        return _first(probes, loaded, excuses, new, parts, (a, b))
    excuses = [(1, _as_saved(file)) for file in files[:1] if file and parts]
    if found := _first(probes + NOT_FOR_GGUF, loaded, excuses, new, parts or ["tokenizer"], (a, b)):
        return found
    if files[0] and files[1] and (parts := _parts_that_differ(files[0], files[1])):
        if not _parts_that_differ(files[0], _definition(a)):
            # The reference's file may be the rebuilt one, saved again. That shows only in odd spacing and characters.
            probes = [" ".join(one.split()) for one in probes if one.isascii() and one.strip()]
        saved = [_as_saved(file) for file in (files[0], files[1])]
        return _first(probes, saved, [(1, loaded[0])], new, parts, (a, b))
    return None


def invented_ids(tokenizer: Any, source: Source) -> set[int]:
    """transformers gives some families' tokenizers a special token that none of their files has."""
    if _file(source) is None:
        return set()
    written = b"".join(file.read_bytes() for file in Path(source.tokenizer_folder).glob("*token*.json"))
    added, roles = tokenizer.added_tokens_decoder, set(tokenizer.all_special_tokens)
    special = {id_: one.content for id_, one in added.items() if one.content in roles and one.content.isascii()}
    return {id_ for id_, text in special.items() if json.dumps(text).encode() not in written}


def _first(
    probes: list[str],
    encoders: list[Encode],
    excuses: list[tuple[int, Encode]],
    new: set[int],
    parts: list[str],
    tokenizers: tuple[Any, Any],
) -> OtherIds | None:
    """Each excuse is a side, and another way of encoding with which that side may agree."""

    def differing(texts: list[str]) -> list[str]:
        return [
            text
            for text, *ids in zip(texts, *(encode(texts) for encode in encoders), strict=True)
            if ids[0] != ids[1] and new.isdisjoint(ids[0] + ids[1])
            if not any(encode([text]) == [ids[side]] for side, encode in excuses)
        ]

    if not (wrong := differing(probes)):
        return None
    text = differing([*re.findall(r"\s*\S+", wrong[0]), wrong[0]])[0]  # one word of it, if that is enough
    a, b = ([one.decode([id_]) for id_ in encode([text])[0]] for one, encode in zip(tokenizers, encoders, strict=True))
    return OtherIds(parts, {"text": text[:60], "a": a, "b": b, "differing": len(wrong), "tried": len(probes)})


def _as_loaded(tokenizer: Any) -> Encode:
    return lambda texts: tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


def _as_saved(definition: str) -> Encode:
    tokenizer = Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda texts: [one.ids for one in tokenizer.encode_batch(texts, add_special_tokens=False)]


def _file(source: Source) -> str | None:
    file = Path(source.tokenizer_folder, "tokenizer.json")
    return file.read_text("utf-8") if source.tokenizer_folder and file.is_file() else None


def _definition(tokenizer: Any) -> str | None:
    return tokenizer.backend_tokenizer.to_str() if hasattr(tokenizer, "backend_tokenizer") else None


def _parts_that_differ(a: str | None, b: str | None) -> list[str]:
    if a is None or b is None:
        return ["tokenizer"]
    if a == b:
        return []
    first, second = json.loads(a), json.loads(b)
    parts = [part for part in ("normalizer", "pre_tokenizer") if first.get(part) != second.get(part)]
    return parts + [
        part for part, ours in first["model"].items() if (ours or None) != (second["model"].get(part) or None)
    ]


def _every_token(tokenizer: Any) -> list[str]:
    """Each token's own text, which a lost merge can no longer make."""
    ids = [[id_] for id_ in sorted(set(tokenizer.get_vocab().values()) - tokenizer.added_tokens_decoder.keys())]
    texts = tokenizer.batch_decode(ids, clean_up_tokenization_spaces=False)
    words = [word.strip() for word in texts if word.isprintable() and not {"\ufffd", "▁"} & set(word)]
    return [gap.join(words[at : at + 16]) for at in range(0, len(words), 16) for gap in " \n"]
