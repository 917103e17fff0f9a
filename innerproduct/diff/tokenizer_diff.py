"""Two tokenizers, whole: vocabulary, ids, special tokens, saved settings, and where generation stops."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

from innerproduct.base.errors import UserError, listing
from innerproduct.base.files import read_json
from innerproduct.diff import messages
from innerproduct.diff import thresholds as th
from innerproduct.diff.chat_diff import diff_chats
from innerproduct.diff.config_diff import differences
from innerproduct.diff.kl import BUILT_IN_TEXT, wrapping
from innerproduct.diff.verdict import Finding, Severity
from innerproduct.formats.container import ModelConfig
from innerproduct.results.stored_comparison import OtherIds
from innerproduct.sources.source import Source

# Where pre-tokenizers and normalisers part ways.
AWKWARD = [
    "I'm sure they'll say it's HE'S, don't WE'VE",
    "1 12 123 1234 12345 1234567 3.14159 1,000,000 2024-01-05 0x1F",
    "a  b   c    d\te\t\tf \n g\n\nh\n\n\ni\r\nj  \n",
    "CamelCaseName snake_case_name UPPER lower MiXeD a1b2",
    "...!!! ?! --> <=> ((a)) [b] {c} 'd' \"e\" #$%&*/\\|~^@",
    "🙂 👩‍🔬 🇫🇷 ½ ² ﬁ Ａｂｃ １２３ ก็ หนึ่ง हिन्दी 한국어",
    *(" leading space", "  two", "\nnew line", "e\u0301 A\u030a \u212b \u1112\u1161\u11ab"),
]
FILLER = re.compile(r"\[PAD\d+\]")  # what llama.cpp's converter calls a spare row
LOOKS_SPECIAL = re.compile(r"<[|｜].*[|｜]>|<unused.*>|<pad>|<2?mas[ks]>|\[@BOS@\]")  # and what it makes control tokens
RULES = ("normalizer", "pre_tokenizer", "post_processor", "decoder")
FLAGS = ("lstrip", "rstrip", "single_word", "normalized")
ATTRIBUTES = ("padding_side", "truncation_side", "split_special_tokens", "clean_up_tokenization_spaces")
# Keys of tokenizer_config.json that are compared in what they do, or that only say who saved the file.
COMPARED_ELSEWHERE = re.compile(
    rf"_tokens?$|^(added_tokens_decoder|chat_template|model_max_length|vocab_size|{'|'.join(ATTRIBUTES)})$|_file$"
    r"|^(tokenizer_class|backend|is_local|local_files_only|name_or_path|from_slow|use_fast|model_input_names)$"
)
# Keys of generation_config.json that a caller chooses anyway, or that are compared as roles.
SAMPLING = re.compile(
    r"^_|^(do_sample|temperature|top_[kp]|min_p|typical_p|(repetition|presence)_penalty|(bos|eos|pad)_token_id)$"
    r"|^(transformers_version|use_cache|cache_implementation|output_attentions|output_hidden_states)$"
)
Encode = Callable[[list[str]], list[list[int]]]


@dataclass(frozen=True)
class Tokenizing:
    """A checkpoint's tokenizer as transformers loads it, and as its files have it, which other programs follow."""

    loaded: Any
    source: Source
    rows: int  # of its table
    image_tokens: frozenset[int]

    @cached_property
    def vocabulary(self) -> dict[int, str]:
        return {id_: token.replace("▁", " ") for token, id_ in self.loaded.get_vocab().items()}

    @cached_property
    def saved(self) -> str | None:
        file = self._file("tokenizer.json")
        return file.read_text("utf-8") if file else None

    @cached_property
    def rebuilt(self) -> str | None:
        return self.loaded.backend_tokenizer.to_str() if hasattr(self.loaded, "backend_tokenizer") else None

    @cached_property
    def generation(self) -> ModelConfig | None:
        """Empty without a file, and None where the Hub could not say whether there is one."""
        for source in filter(None, (self.source, self.source.base)):
            folders = [] if source.format.self_contained else filter(None, (source.folder, source.tokenizer_folder))
            for file in (file for folder in folders if (file := Path(folder, "generation_config.json")).is_file()):
                try:
                    return dict(read_json(file))
                except (ValueError, TypeError):
                    raise UserError(
                        f"the generation_config.json of {source.name} is not valid JSON. Mend it."
                    ) from None
        return {} if (self.source.base or self.source).listed else None

    @property
    def piece_model(self) -> bytes | None:
        file = self._file("tokenizer.model") or self._file("spiece.model")
        return file.read_bytes() if file else None

    @property
    def options(self) -> ModelConfig:
        file = self._file("tokenizer_config.json")
        return read_json(file) if file else {}

    @property
    def invented(self) -> set[int]:
        """transformers gives some families' tokenizers a special token that none of their files has."""
        if not (file := self._file("tokenizer.json")):
            return set()
        written = b"".join(path.read_bytes() for path in file.parent.glob("*token*.json"))
        roles = [token for token in self.loaded.all_special_tokens if token.isascii()]
        unwritten = {token for token in roles if json.dumps(token).encode() not in written}
        return {id_ for id_, token in self.loaded.added_tokens_decoder.items() if token.content in unwritten}

    def ids_of(self, role: str, generating: bool = True) -> list[int]:
        """As transformers finds them: in generation_config.json, or without one in the config."""
        settings, key = (generating and self.generation) or self.source.settings, f"{role}_token_id"
        ids = settings.get(key, (settings.get("text_config") or {}).get(key))
        return sorted({id_ for id_ in (ids if isinstance(ids, list) else [ids]) if isinstance(id_, int)})

    def encode(self, texts: list[str]) -> list[list[int]]:
        return self.loaded(texts, add_special_tokens=False, verbose=False)["input_ids"]

    def encode_as_saved(self, texts: list[str]) -> list[list[int]]:
        return [text.ids for text in self._as_saved.encode_batch(texts, add_special_tokens=False)]

    @cached_property
    def encodings_of_files(self) -> list[Encode]:
        """A converter follows tokenizer.model, which cuts a long run of spaces otherwise than transformers does."""
        found: list[Encode] = [self.encode_as_saved] if self.saved else []
        with suppress(RuntimeError):  # Llama 3's file of that name is in another format
            found += [SentencePieceProcessor(model_proto=model).encode] if (model := self.piece_model) else []
        return found

    def named(self, ids: list[int]) -> str:
        names = (repr(self.loaded.decode([id_])) if id_ in self.vocabulary else f"id {id_}" for id_ in ids)
        return " or ".join(names) or "no token"

    @cached_property
    def _as_saved(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.saved or "")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _file(self, name: str) -> Path | None:
        source = self.source.base if self.source.base and not self.source.tokenizer_folder else self.source
        file = Path(source.tokenizer_folder, name)
        return file if source.tokenizer_folder and file.is_file() else None


class TokenizerDiff:
    def __init__(self, a: Tokenizing, b: Tokenizing, text: str) -> None:
        self.a, self.b = a, b
        # A format that holds its own tokenizer has no files to compare, and only tokens that have a row.
        self._converted = a.source.format.self_contained or b.source.format.self_contained
        first, second = (self._vocabulary(*sides) for sides in ((a, b), (b, a)))
        self._other = [id_ for id_ in sorted(first) if first[id_] != second.get(id_)]
        self.added = [id_ for id_ in sorted(second.keys() - first.keys()) if not FILLER.fullmatch(second[id_])]
        self.same_meaning = len(self._other) < th.OTHER_TOKENS * len(first)
        # A fine-tune may give a reserved token a new name, but no other token's.
        old, reserved = set(first.values()), a.loaded.added_tokens_decoder
        self._renamed = {id_ for id_ in self._other if id_ in reserved and id_ in second and second[id_] not in old}
        by_text = {text for side in (a, b) for text in side.source.runtime.control_by_text}
        self.control_by_text = [id_ for id_ in first if first[id_] in by_text and id_ not in reserved]
        dropped = (a.vocabulary.keys() - first.keys()) | (b.vocabulary.keys() - second.keys())
        self._excused = {*self.added, *self._renamed, *dropped, *a.invented, *b.invented}
        self._by_text = {first[id_] for id_ in self.control_by_text}
        self.stops = [None if side.generation is None else side.ids_of("eos") for side in (a, b)]
        self.example: OtherIds | None = None  # a text that gets other ids
        self.chats = diff_chats(a.loaded, b.loaded)
        self.findings = [*self._tokens(text), *self._special(by_text), *self._stops(), *self._roles()]
        self.findings += [*self.chats.findings, *([] if self._converted else self._saved_settings())]

    def _vocabulary(self, own: Tokenizing, other: Tokenizing) -> dict[int, str]:
        """An invented token counts only where the other side has it too, as a file saved from that tokenizer does."""
        unasked = {id_ for id_ in own.invented if own.vocabulary[id_] != other.vocabulary.get(id_)}
        rowless = {id_ for id_ in own.vocabulary if self._converted and id_ >= own.rows} | own.image_tokens
        rowless -= other.vocabulary.keys()
        return {id_: token for id_, token in own.vocabulary.items() if id_ not in unasked and id_ not in rowless}

    def _tokens(self, text: str) -> Iterator[Finding]:
        a, b = self.a, self.b
        only_renamed = len(self._renamed) == len(self._other)
        if self._other:
            summary = (
                f"the tokenizer has lost or renumbered {listing((repr(a.vocabulary[id_]) for id_ in self._other), 3)}"
            )
            yield _finding(["vocab"], summary, Severity.UNLESS_TRAINED if only_renamed else Severity.FAULT)
        parts = ["tokenizer"] if self._converted else self._rules_that_differ()
        self.example = self._other_ids(text, [part for part in parts if part not in ("post_processor", "decoder")])
        if self.example and only_renamed:
            cause = f" (it differs in {listing(parts)})" if parts and parts != ["tokenizer"] else ""
            yield _finding(parts or ["tokenizer"], f"the tokenizer gives other ids for {self.example['text']!r}{cause}")
        places = ("bos_token", "a BOS token before"), ("eos_token", "an end token after")
        for (setting, what), ours, theirs in zip(places, wrapping(a.loaded), wrapping(b.loaded), strict=True):
            if ours != theirs:
                how = "no longer puts" if not theirs else "now puts" if not ours else "puts other ids as"
                yield _finding([setting], f"the tokenizer {how} {what} a text")
        texts = [*AWKWARD, BUILT_IN_TEXT.read_text("utf-8")]
        if "decoder" in parts and any(a.loaded.decode(ids) != b.loaded.decode(ids) for ids in a.encode(texts)):
            yield _finding(["decoder"], "the tokenizer turns the same ids into other text")
        elif parts and not (self._converted or self.example):
            summary = f"the tokenizer differs in {listing(parts)}, though no text tried here gets other ids"
            yield _finding(parts, summary, Severity.UNEXPLAINED)
        if not self._converted and (homeless := [repr(b.vocabulary[id_]) for id_ in self.added if id_ >= b.rows]):
            yield _finding(["added_tokens"], f"the embedding table has no row for {listing(homeless, 3)}")

    def _rules_that_differ(self) -> list[str]:
        """transformers rebuilds some tokenizers in its own way, and saves them so. Either form of a rule will do."""
        a, b = self.a, self.b
        if not (a.rebuilt and b.rebuilt):  # written in Python, with no rules to read
            return [] if type(a.loaded) is type(b.loaded) else ["tokenizer"]
        forms = [
            (a.saved or a.rebuilt, b.saved or b.rebuilt),
            (a.rebuilt, b.saved or b.rebuilt),
            (a.saved or a.rebuilt, b.rebuilt),
        ]
        if any(ours == theirs for ours, theirs in forms):
            return []
        rules = {form: _rules(form) for form in {form for pair in forms for form in pair}}
        names = {name: None for found in rules.values() for name in found}
        return [
            name for name in names if all(rules[ours].get(name) != rules[theirs].get(name) for ours, theirs in forms)
        ]

    def _other_ids(self, text: str, parts: list[str]) -> OtherIds | None:
        """A side's ids are right if they are those of the other's tokenizer, or of the other's file."""
        a, b = self.a, self.b
        marks = [token.content for id_, token in a.loaded.added_tokens_decoder.items() if id_ not in self._excused]
        probes = [
            *marks,
            *AWKWARD,
            *dict.fromkeys(re.findall(r"(?s).{1,200}", BUILT_IN_TEXT.read_text("utf-8") + text)),
        ]
        # With the same merges, only the rules before them can differ, which some of the tokens show as well as all.
        same_merges = bool(self._converted and a.rebuilt and b.rebuilt and _merges(a.rebuilt) == _merges(b.rebuilt))
        probes += _every_token(a.loaded, 16 if same_merges else 1) if parts else []
        probes = [a.source.format.comparable(b.source.format.comparable(probe)) for probe in probes]
        probes = [probe for probe in probes if probe and not any(token in probe for token in self._by_text)]
        excuses: list[tuple[Encode, Encode]] = [(encode, b.encode) for encode in a.encodings_of_files]
        excuses += [(a.encode, encode) for encode in b.encodings_of_files] if self._converted else []
        found = self._first(probes, (a.encode, b.encode), excuses)
        if found or not (parts and a.saved and b.saved):
            return found
        return self._first(probes, (a.encode_as_saved, b.encode_as_saved), [(a.encode, b.encode_as_saved)])

    def _first(
        self, probes: list[str], encoders: tuple[Encode, Encode], excuses: list[tuple[Encode, Encode]]
    ) -> OtherIds | None:
        def differing(texts: list[str]) -> list[str]:
            return [
                text
                for text, ours, theirs in zip(texts, *(encode(texts) for encode in encoders), strict=True)
                if ours != theirs and self._excused.isdisjoint(ours + theirs)
                if not any(first([text]) == second([text]) for first, second in excuses)
            ]

        if not (wrong := differing(probes)):
            return None
        text = differing([*re.findall(r"\s*\S+", wrong[0]), wrong[0]])[0]  # one word of it, if that is enough
        sides = zip((self.a, self.b), encoders, strict=True)
        a, b = ([side.loaded.decode([id_]) for id_ in encode([text])[0]] for side, encode in sides)
        return {"text": text[:60], "a": a, "b": b, "differing": len(wrong), "tried": len(probes)}

    def _special(self, by_text: set[str]) -> Iterator[Finding]:
        """A special token is left out of decoded text, and never made from a user's."""
        ours, theirs = (side.loaded.added_tokens_decoder for side in (self.a, self.b))
        shared = sorted((ours.keys() | theirs.keys()) - self._excused - {*self._other})
        changes: dict[str, list[int]] = {"is no longer a special token": [], "has become a special token": []}
        for id_, text in ((id_, self.a.vocabulary[id_]) for id_ in shared if id_ in self.a.vocabulary):
            was, now = (id_ in side and side[id_].special for side in (ours, theirs))
            by_converter = self._converted and (text in by_text or LOOKS_SPECIAL.fullmatch(text))
            if was != now and not (by_converter and (self.b if now else self.a).source.format.self_contained):
                changes[[*changes][now]].append(id_)
            elif not self._converted and any(
                getattr(ours.get(id_), flag, 0) != getattr(theirs.get(id_), flag, 0) for flag in FLAGS
            ):
                changes.setdefault("is cut out of a text by other rules", []).append(id_)
        for how, ids in changes.items():
            if ids:
                more = f", like {messages.counted(len(ids) - 1, 'other')}" if ids[1:] else ""
                yield _finding(["added_tokens"], f"{self.a.vocabulary[ids[0]]!r} {how}{more}", Severity.UNLESS_TRAINED)

    def _stops(self) -> Iterator[Finding]:
        (ours, theirs), a, b = self.stops, self.a, self.b
        if ours is None or theirs is None:
            return
        # llama.cpp also stops at tokens that it knows by their text, so a GGUF file may have more.
        lost, gained = set(ours) - set(theirs), set(theirs) - set(ours)
        if (lost and not a.source.format.self_contained) or (gained and not b.source.format.self_contained):
            summary = f"generation stops at {b.named(theirs)}, not at {a.named(ours)}"
            yield _finding(["eos_token_id"], summary, Severity.UNLESS_TRAINED)
        elif a.loaded.eos_token_id not in (None, end := b.loaded.eos_token_id) and not (
            self._converted and end in ours
        ):
            summary = f"the tokenizer's end token is {b.loaded.eos_token!r}, not {a.loaded.eos_token!r}"
            yield _finding(["eos_token"], summary, Severity.UNLESS_TRAINED)

    def _roles(self) -> Iterator[Finding]:
        """Each is named in up to three files. A converted file names one, which may come from any of them."""
        for role in ("pad", "bos", "unk", "eos"):
            ours, theirs = (
                {
                    f"{role}_token": [
                        id_
                        for id_ in [getattr(side.loaded, f"{role}_token_id")]
                        if id_ is not None and id_ not in side.invented
                    ],
                    f"{role}_token_id": side.ids_of(role, generating=False),
                    f"generation_config.{role}_token_id": side.ids_of(role),
                }
                for side in (self.a, self.b)
            )
            if self._converted:
                ours, theirs = ({f"{role}_token": sorted(set().union(*side.values()))} for side in (ours, theirs))
            for setting, (was, now) in ((key, (ours[key], theirs[key])) for key in ours):
                invented = {*was, *now} <= self.a.invented | self.b.invented
                if was == now or invented or (self._converted and not (was and now and set(was).isdisjoint(now))):
                    continue
                summary = f"{setting} is {self.b.named(now)} (the reference's is {self.a.named(was)})"
                yield _finding(
                    [setting], summary, Severity.UNLESS_TRAINED if was and role == "pad" else Severity.UNEXPLAINED
                )
                break

    def _saved_settings(self) -> Iterator[Finding]:
        a, b = self.a, self.b
        if a.piece_model and b.piece_model and a.piece_model != b.piece_model:
            yield _finding(["tokenizer.model"], "tokenizer.model is another file", Severity.UNEXPLAINED)
        files: list[ModelConfig] = [
            json.loads(side.saved) if side.saved and a.saved != b.saved else {} for side in (a, b)
        ]
        for key in (key for key in ("truncation", "padding") if files[0].get(key) != files[1].get(key)):
            saved = files[1].get(key)
            if saved and key == "truncation":
                yield _finding([key], f"tokenizer.json cuts every text at {saved['max_length']:,} tokens")
            else:
                summary = f"tokenizer.json was saved with {'other' if saved else 'no'} {key}"
                yield _finding([key], summary, Severity.UNLESS_TRAINED if saved else Severity.UNEXPLAINED)
        if all(files) and a.rebuilt:  # transformers takes these from its other files, and other programs from this one
            saved = {token["id"]: token for token in files[1].get("added_tokens", [])}
            forms = json.loads(a.rebuilt)["added_tokens"]
            kept = [token for token in files[0].get("added_tokens", []) if token["id"] not in self._other]
            if other := [token for token in kept if saved.get(token["id"]) not in (token, *forms)]:
                summary = (
                    f"tokenizer.json defines {listing((repr(token['content']) for token in other), 3)} another way"
                )
                yield _finding(["added_tokens"], summary, Severity.UNEXPLAINED)
        ours, theirs = ({key: getattr(side.loaded, key, None) for key in ATTRIBUTES} for side in (a, b))
        if b.loaded.model_max_length < a.loaded.model_max_length:
            ours["model_max_length"], theirs["model_max_length"] = a.loaded.model_max_length, b.loaded.model_max_length
        # Saving again writes some defaults down and leaves others out, so those that only one file has are as loaded.
        first, second = (side.options for side in (a, b))
        for key in (key for key in {**first, **second} if not COMPARED_ELSEWHERE.search(key) or key.startswith("add_")):
            was, now = (
                side.get(key, getattr(own.loaded, key, own.loaded.init_kwargs.get(key)))
                for side, own in ((first, a), (second, b))
            )
            if (was or None) != (now or None) and (key in second or not key.startswith(("add_", "legacy"))):
                ours[key], theirs[key] = was, now
        for settings, side in ((ours, a), (theirs, b)):
            settings |= {key: value for key, value in (side.generation or {}).items() if not SAMPLING.search(key)}
        if rows := differences(ours, theirs):
            yield _finding([row["setting"] for row in rows], messages.settings(rows, []), Severity.UNEXPLAINED)


def _finding(where: list[str], summary: str, severity: Severity = Severity.FAULT) -> Finding:
    return Finding("tokenizer", where, summary, severity)


def _rules(definition: str) -> ModelConfig:
    """In today's spelling, without the vocabulary."""
    whole = json.loads(Tokenizer.from_str(definition).to_str())
    rules = {name: whole.get(name) for name in RULES} | whole["model"]
    return {name: rule or None for name, rule in rules.items() if name != "vocab" or isinstance(rule, list)}


def _merges(definition: str) -> list[Any]:
    model = json.loads(definition)["model"]
    return [model.get("merges") or model["vocab"], bool(model.get("ignore_merges"))]


def _every_token(tokenizer: Any, step: int) -> list[str]:
    """Each token's own text, which a lost merge can no longer make."""
    ids = [[id_] for id_ in sorted(set(tokenizer.get_vocab().values()) - tokenizer.added_tokens_decoder.keys())[::step]]
    texts = tokenizer.batch_decode(ids, clean_up_tokenization_spaces=False)
    words = [word.strip() for word in texts if word.isprintable() and not {"\ufffd", "▁"} & set(word)]
    return [gap.join(words[at : at + 16]) for at in range(0, len(words), 16) for gap in " \n"]
