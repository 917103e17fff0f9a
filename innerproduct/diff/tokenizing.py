"""Two tokenizers, whole: vocabulary, ids, what is put round a text, chat template and stop tokens."""

import difflib
import json
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from innerproduct.base.errors import UserError, describe, listing
from innerproduct.base.files import read_json
from innerproduct.diff.effect import BUILT_IN_TEXT, wrapping
from innerproduct.results.comparison import Fault
from innerproduct.sources.source import Source

# Where pre-tokenizers part ways.
AWKWARD = [
    *("I'm sure they'll say it's HE'S, don't WE'VE", "1 12 123 1234 12345 1234567 3.14159 1,000,000 2024-01-05 0x1F"),
    *("a  b   c    d\te\t\tf \n g\n\nh\n\n\ni\r\nj  \n", "CamelCaseName snake_case_name UPPER lower MiXeD a1b2"),
    *("...!!! ?! --> <=> ((a)) [b] {c} 'd' \"e\" #$%&*/\\|~^@", "🙂 👩‍🔬 🇫🇷 ½ ² ﬁ Ａｂｃ １２３ ก็ หนึ่ง हिन्दी 한국어"),
]
# llama.cpp neither normalises a text nor tells whether it begins with a space, so a right GGUF file differs on these.
NOT_FOR_GGUF = [" leading space", "  two", "\nnew line", "e\u0301 A\u030a \u212b \u1112\u1161\u11ab"]
USER, ANSWER = {"role": "user", "content": "What is 2 + 2?"}, {"role": "assistant", "content": "It is 4."}
CHATS = [[USER], [{"role": "system", "content": "Be brief."}, USER, ANSWER, {"role": "user", "content": "And 3 + 3?"}]]
CHATS += [[USER, ANSWER, USER]]
FILLER = re.compile(r"\[PAD\d+\]")  # what llama.cpp's converter calls a spare row


@dataclass
class Tokenizers:
    faults: list[Fault] = field(default_factory=list)
    unless_trained: list[Fault] = field(default_factory=list)  # a fine-tune may change these on purpose
    added: list[int] = field(default_factory=list)  # the ids of new tokens
    same_meaning: bool = True  # most ids stand for the same tokens in both
    example: dict[str, Any] | None = None  # a text that gets other ids
    chat: dict[str, Any] | None = None  # a chat that is rendered another way
    stops: list[list[int] | None] = field(default_factory=list)


def compare_tokenizers(a: Any, b: Any, sources: tuple[Source, Source], text: str) -> Tokenizers:
    found = Tokenizers()
    first, second = ({id_: token.replace("▁", " ") for token, id_ in one.get_vocab().items()} for one in (a, b))
    other = [id_ for id_ in sorted(first) if first[id_] != second.get(id_)]
    found.added = [id_ for id_ in sorted(second.keys() - first.keys()) if not FILLER.fullmatch(second[id_])]
    found.same_meaning = len(other) < len(first) / 10
    # A fine-tune may give a reserved token a new name, but no other token's.
    old = set(first.values())
    renamed = {id_ for id_ in other if id_ in a.added_tokens_decoder and id_ in second and second[id_] not in old}
    if other:
        shown = listing((repr(first[id_]) for id_ in other), 3)
        fault = _fault(["vocab"], f"the tokenizer has lost or renumbered {shown}")
        (found.unless_trained if len(renamed) == len(other) else found.faults).append(fault)
    gguf = any(source.gguf for source in sources)
    parts = [] if gguf else _parts_that_differ(a, b)
    probes = [token.content for id_, token in a.added_tokens_decoder.items() if id_ not in renamed]
    probes += _probes(a, text, whole_vocabulary=gguf or parts != [])
    probes = [unicodedata.normalize("NFC", one).lstrip() for one in probes] if gguf else probes + NOT_FOR_GGUF
    files = {
        1 - side: Path(source.tokenizer_folder, "tokenizer.json")
        for side, source in enumerate(sources)
        if source.tokenizer_folder and sources[1 - side].gguf
    }
    found.example = _other_ids(a, b, [one for one in probes if one], {*found.added, *renamed}, files)
    if found.example and len(renamed) == len(other):
        cause = f" (it differs in {listing(parts)})" if parts else ""
        summary = f"the tokenizer gives other ids for {found.example['text']!r}{cause}"
        found.faults.append(_fault(parts or ["tokenizer"], summary))
    _compare_wrapping(a, b, found)
    _compare_chats(a, b, found)
    _compare_stops(a, b, sources, gguf, found)
    return found


def _fault(where: list[str], summary: str) -> Fault:
    return Fault("tokenizer", where, None, summary)


def _parts_that_differ(a: Any, b: Any) -> list[str]:
    if not all(hasattr(one, "backend_tokenizer") for one in (a, b)):
        return ["tokenizer"]
    saved = [one.backend_tokenizer.to_str() for one in (a, b)]
    if saved[0] == saved[1]:
        return []
    first, second = map(json.loads, saved)
    parts = [part for part in ("normalizer", "pre_tokenizer") if first[part] != second[part]]
    return parts + [part for part in first["model"] if first["model"][part] != second["model"].get(part)]


def _probes(a: Any, text: str, whole_vocabulary: bool) -> list[str]:
    lines = [*AWKWARD, *dict.fromkeys(re.findall(r"(?s).{1,200}", BUILT_IN_TEXT.read_text("utf-8") + text))]
    if whole_vocabulary:  # each token's own text, which a lost merge can no longer make
        ids = [[id_] for id_ in sorted(set(a.get_vocab().values()) - a.added_tokens_decoder.keys())]
        texts = a.batch_decode(ids, clean_up_tokenization_spaces=False)
        words = [word.strip() for word in texts if word.isprintable() and not {"\ufffd", "▁"} & set(word)]
        lines += [gap.join(words[at : at + 16]) for at in range(0, len(words), 16) for gap in " \n"]
    return lines


def _other_ids(a: Any, b: Any, probes: list[str], new: set[int], files: dict[int, Path]) -> dict[str, Any] | None:
    """The first text that gets other ids, cut down. One that uses a new token is meant to.

    transformers rebuilds some tokenizers, and leaves out steps that their `files` have. llama.cpp follows the file,
    so a GGUF file's ids may agree with either. `files` gives, for a side that is one, the other's tokenizer.json.
    """
    as_saved = [(side, Tokenizer.from_file(str(file))) for side, file in files.items() if file.is_file()]

    def encode(tokenizer: Any, texts: list[str]) -> list[list[int]]:
        return tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def differing(texts: list[str]) -> list[str]:
        both = zip(texts, encode(a, texts), encode(b, texts), strict=True)
        return [
            text
            for text, *ids in both
            if ids[0] != ids[1] and new.isdisjoint(ids[0] + ids[1])
            if not any(one.encode(text, add_special_tokens=False).ids == ids[side] for side, one in as_saved)
        ]

    if not (wrong := differing(probes)):
        return None
    text = wrong[0]
    text = next(iter(differing([*re.findall(r"\s*\S+", text), text])))
    pieces = [[one.decode([id_]) for id_ in encode(one, [text])[0]] for one in (a, b)]
    return {"text": text[:60], "a": pieces[0], "b": pieces[1], "differing": len(wrong), "tried": len(probes)}


def _compare_wrapping(a: Any, b: Any, found: Tokenizers) -> None:
    places = ("bos_token", "a BOS token before"), ("eos_token", "an end token after")
    for (setting, what), ours, theirs in zip(places, wrapping(a), wrapping(b), strict=True):
        if ours != theirs:
            how = "no longer puts" if not theirs else "now puts" if not ours else "puts other ids as"
            found.faults.append(_fault([setting], f"the tokenizer {how} {what} a text"))


def _compare_chats(a: Any, b: Any, found: Tokenizers) -> None:
    if not a.chat_template and not b.chat_template:
        return
    for chat in CHATS:
        ours, theirs = _rendered(a, chat), _rendered(b, chat)
        if ours != theirs:
            lines = difflib.ndiff((ours or "").splitlines(True), (theirs or "").splitlines(True))
            sides = {"-": "a", "+": "b", " ": "both"}
            shown = [{"in": sides[line[0]], "text": line[2:]} for line in lines if line[0] in sides]
            found.chat = {"a": ours, "b": theirs, "lines": shown}
            break
    if a.chat_template and not b.chat_template:
        found.faults.append(_fault(["chat_template"], "the chat template is lost"))
    elif a.chat_template and found.chat:
        found.unless_trained.append(_fault(["chat_template"], "the chat template renders a chat another way"))


def _rendered(tokenizer: Any, chat: list[dict[str, str]]) -> str | None:
    if not tokenizer.chat_template:
        return None
    try:
        return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    except Exception as error:  # a template can raise anything, and some refuse a system message on purpose
        return f"(it fails: {describe(error)})"


def _compare_stops(a: Any, b: Any, sources: tuple[Source, Source], gguf: bool, found: Tokenizers) -> None:
    found.stops = ours, theirs = [_stop_ids(source) for source in sources]
    if ours is None or theirs is None:
        return
    # llama.cpp also stops at tokens that it knows by their text, so a GGUF file may have more.
    if (set(ours) - set(theirs) and not sources[0].gguf) or (set(theirs) - set(ours) and not sources[1].gguf):
        summary = f"generation stops at {_named(b, theirs)}, not at {_named(a, ours)}"
        found.unless_trained.append(_fault(["eos_token_id"], summary))
    elif a.eos_token_id not in (None, b.eos_token_id) and not (gguf and b.eos_token_id in ours):
        summary = f"the tokenizer's end token is {b.eos_token!r}, not {a.eos_token!r}"
        found.unless_trained.append(_fault(["eos_token"], summary))


def _named(tokenizer: Any, ids: list[int]) -> str:
    known = set(tokenizer.get_vocab().values())
    return " or ".join(repr(tokenizer.decode([id_])) if id_ in known else f"id {id_}" for id_ in ids) or "no token"


def _stop_ids(source: Source) -> list[int] | None:
    """As transformers finds them: in generation_config.json, or without one in the config. None where not known."""
    folders = [] if source.gguf else filter(None, (source.folder, source.tokenizer_folder))
    file = next((file for folder in folders if (file := Path(folder, "generation_config.json")).is_file()), None)
    if file is None and (source.base or not source.listed):
        return _stop_ids(source.base) if source.base else None
    try:
        settings = dict(read_json(file)) if file else source.settings
    except (ValueError, TypeError):
        raise UserError(f"the generation_config.json of {source.name} is not valid JSON. Mend the file.") from None
    stops = settings.get("eos_token_id", (settings.get("text_config") or {}).get("eos_token_id"))
    return sorted({one for one in (stops if isinstance(stops, list) else [stops]) if isinstance(one, int)})
