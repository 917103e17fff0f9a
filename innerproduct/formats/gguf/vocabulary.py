"""What a file says of its tokenizer, with llama.cpp's defaults."""

from dataclasses import dataclass

from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.pretokenizers import SPLITTINGS, Splitting

KEY, TEMPLATE = "tokenizer.ggml.", "tokenizer.chat_template"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED = range(1, 6)  # a token's type
ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# llama.cpp stops at these, whatever the file says.
STOPS = {
    *("</s>", "<eos>", "[EOS]", "<EOT>", "_<EOT>", "[EOT]", "<end_of_turn>", "<end_of_utterance>", "<|end|>"),
    *(
        "<|endoftext|>",
        "<|end_of_text|>",
        "<|im_end|>",
        "<|eot_id|>",
        "<|eom_id|>",
        "<|eot|>",
        "<|return|>",
        "<|call|>",
    ),
    "<｜end▁of▁sentence｜>",
}


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    types: list[int]
    roles: dict[str, int]  # the ids of those ROLES that there are
    stops: list[int]  # EOS first
    adds_bos: bool
    adds_eos: bool
    template: str | dict[str, str] | None
    # Byte-level BPE has these two, and SentencePiece the rest.
    splitting: Splitting | None
    merges: list[str]
    scores: list[float]
    adds_space: bool
    strips_after_marks: bool


def read_vocabulary(meta: Metadata) -> Vocabulary:
    kind = meta.text(KEY + "model")
    if kind not in ("gpt2", "llama"):
        raise meta.cannot_follow(KEY + "model", "only byte-level BPE (gpt2) and SentencePiece (llama) are read")
    splitting = _splitting(meta) if kind == "gpt2" else None
    tokens = meta.items(KEY + "tokens", (str,))
    types = meta.items(KEY + "token_type", (int,), [NORMAL] * len(tokens))
    scores = meta.items(KEY + "scores", (float, int), [0.0] * len(tokens))
    if not tokens or min(len(types), len(scores)) < len(tokens):
        raise meta.refusal(
            f"has {len(tokens):,} tokens, with {len(types):,} types and {len(scores):,} scores. Convert it again."
        )
    adds_bos = meta.flag(KEY + "add_bos_token", splitting.adds_bos if splitting else True)
    adds_eos = meta.flag(KEY + "add_eos_token", False)
    # For BPE, llama.cpp falls back on Falcon's 11. That is kept only where it changes the ids.
    usual = (
        {"bos": 11 if adds_bos else None, "eos": 11 if adds_eos else None}
        if splitting
        else {"unk": 0, "bos": 1, "eos": 2}
    )
    roles = {}
    for role, name in ROLES.items():
        ids = (meta.whole(f"{KEY}{name}_token_id", None, least=0), usual.get(role))
        if known := [one for one in ids if one is not None and one < len(tokens)]:
            roles[role] = known[0]
    if (adds_bos and "bos" not in roles) or (adds_eos and "eos" not in roles):
        raise meta.refusal("asks for a BOS or EOS token that its vocabulary lacks. Convert the model again.")
    name = meta.text("general.name", "").lower()
    return Vocabulary(
        tokens=[token or f"[EMPTY_{index}]" for index, token in enumerate(tokens)],
        types=types[: len(tokens)],
        roles=roles,
        stops=_stops(meta, tokens, roles.get("eos")),
        adds_bos=adds_bos,
        adds_eos=adds_eos,
        template=_template(meta),
        splitting=splitting,
        merges=meta.items(KEY + "merges", (str,)) if splitting else [],
        scores=scores,
        adds_space=meta.flag(KEY + "add_space_prefix", True),
        strips_after_marks="phi-3" in name or "phi3" in name,  # llama.cpp, too, goes by the name
    )


def _splitting(meta: Metadata) -> Splitting:
    if meta.text(KEY + "metaspace.prepend_scheme", "never") != "never":
        raise meta.cannot_follow(KEY + "metaspace.prepend_scheme", "it is not read for byte-level BPE")
    if not (name := meta.text(KEY + "pre", "")):
        meta.notes.append(
            f"The GGUF file names no pre-tokenizer ({KEY}pre), so llama.cpp's default is used. It may cut a text "
            "into other tokens than the model was trained on."
        )
    if name and name not in SPLITTINGS:
        raise meta.cannot_follow(KEY + "pre", "that pre-tokenizer is not known, and another would give other tokens")
    return SPLITTINGS[name or "default"]


def _stops(meta: Metadata, tokens: list[str], eos: int | None) -> list[int]:
    named = [meta.whole(f"{KEY}{name}_token_id", None, least=0) for name in ("eot", "eom")]
    by_text = [index for index, token in enumerate(tokens) if token in STOPS]
    return [index for index in dict.fromkeys([eos, *named, *by_text]) if index is not None and index < len(tokens)]


def _template(meta: Metadata) -> str | dict[str, str] | None:
    default = meta.text(TEMPLATE, None)
    named = {key.removeprefix(TEMPLATE + "."): meta.text(key) for key in meta.values if key.startswith(TEMPLATE + ".")}
    return named | ({"default": default} if default else {}) if named else default
