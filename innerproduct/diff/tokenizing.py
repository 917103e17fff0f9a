"""Two tokenizers, whole: vocabulary, ids, what is put round a text, chat template and stop tokens."""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError, describe, listing
from innerproduct.base.files import read_json
from innerproduct.diff.effect import wrapping
from innerproduct.diff.encoding import find_other_ids, invented_ids
from innerproduct.results.comparison import Fault
from innerproduct.sources.source import Source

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


def compare_tokenizers(a: Any, b: Any, sources: tuple[Source, Source], text: str, rows: int) -> Tokenizers:
    """`rows` is the length of the second model's table."""
    found = Tokenizers()
    first, second = ({id_: token.replace("▁", " ") for token, id_ in one.get_vocab().items()} for one in (a, b))
    unasked = invented_ids(a, sources[0]), invented_ids(b, sources[1])
    # One counts only where the other side has it too, as a file that was saved from that tokenizer does.
    for ours, theirs, ids in zip((first, second), (second, first), unasked, strict=True):
        for id_ in ids:
            if ours[id_] != theirs.get(id_):
                del ours[id_]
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
    if other_ids := find_other_ids(a, b, sources, text, {*found.added, *renamed, *unasked[0], *unasked[1]}):
        found.example = other_ids.example
        cause = f" (it differs in {listing(other_ids.where)})" if other_ids.where != ["tokenizer"] else ""
        summary = f"the tokenizer gives other ids for {found.example['text']!r}{cause}"
        found.faults += [_fault(other_ids.where, summary)] if len(renamed) == len(other) else []
    if not gguf and (homeless := [repr(second[id_]) for id_ in found.added if id_ >= rows]):
        found.faults.append(_fault(["added_tokens"], f"the embedding table has no row for {listing(homeless, 3)}"))
    _compare_wrapping(a, b, found)
    _compare_chats(a, b, found)
    _compare_stops(a, b, sources, gguf, found)
    return found


def _fault(where: list[str], summary: str) -> Fault:
    return Fault("tokenizer", where, None, summary)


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
