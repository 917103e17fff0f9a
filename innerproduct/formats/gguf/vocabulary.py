"""What a file says of its tokenizer, with llama.cpp's defaults."""

from dataclasses import dataclass

from innerproduct.formats.gguf.metadata import Metadata
from innerproduct.formats.gguf.pretokenizers import SPLITTINGS, Splitting

KEY, TEMPLATE = "tokenizer.ggml.", "tokenizer.chat_template"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED = range(1, 6)  # a token's type
ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
# llama.cpp stops at these and makes them control tokens, whatever the file says.
STOPS = {
    *("</s>", "<eos>", "[EOS]", "<EOT>", "_<EOT>", "[EOT]", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "[e~["),
    *("<|end|>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>", "<|ifm|im_end|>"),
    "<｜end▁of▁sentence｜>",
}
# The roles for filling in the middle of code. Where the file names no token for one, llama.cpp looks for these texts
# and makes what it finds a control token.
FILL_IN = {
    "fim_pre prefix": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> "
    "<|prefix|>",
    "fim_suf suffix": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>",
    "fim_mid middle": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|>",
}
STOP_ROLES = ("eot", "eom", "fim_pad", "fim_rep", "fim_sep")


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    types: list[int]  # as llama.cpp takes them
    control_by_text: list[str]  # the tokens for which that is not as stored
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
    if (splitting := read_splitting(meta)) and not meta.text(KEY + "pre", ""):
        meta.notes.append(
            f"The GGUF file names no pre-tokenizer ({KEY}pre), so llama.cpp's default is used. It may cut a text "
            "into other tokens than the model was trained on."
        )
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
        if known := [index for index in ids if index is not None and index < len(tokens)]:
            roles[role] = known[0]
    if (adds_bos and "bos" not in roles) or (adds_eos and "eos" not in roles):
        raise meta.refusal("asks for a BOS or EOS token that its vocabulary lacks. Convert the model again.")
    name = meta.text("general.name", "").lower()
    stops, by_text = _special_by_text(meta, tokens)
    return Vocabulary(
        tokens=[token or f"[EMPTY_{index}]" for index, token in enumerate(tokens)],
        types=[CONTROL if index in by_text else kind for index, kind in enumerate(types[: len(tokens)])],
        control_by_text=[tokens[index] for index in sorted(by_text) if types[index] != CONTROL],
        roles=roles,
        stops=[index for index in dict.fromkeys([roles.get("eos"), *stops]) if index is not None],
        adds_bos=adds_bos,
        adds_eos=adds_eos,
        template=_template(meta),
        splitting=splitting,
        merges=meta.items(KEY + "merges", (str,)) if splitting else [],
        scores=scores,
        adds_space=meta.flag(KEY + "add_space_prefix", True),
        strips_after_marks="phi-3" in name or "phi3" in name,  # llama.cpp, too, goes by the name
    )


def read_splitting(meta: Metadata) -> Splitting | None:
    """None for SentencePiece."""
    if (kind := meta.text(KEY + "model")) == "llama":
        return None
    if kind != "gpt2":
        raise meta.cannot_follow(KEY + "model", "only byte-level BPE (gpt2) and SentencePiece (llama) are read")
    if meta.text(KEY + "metaspace.prepend_scheme", "never") != "never":
        raise meta.cannot_follow(KEY + "metaspace.prepend_scheme", "it is not read for byte-level BPE")
    if (name := meta.text(KEY + "pre", "") or "default") not in SPLITTINGS:
        raise meta.cannot_follow(KEY + "pre", "that pre-tokenizer is not known, and another would give other tokens")
    return SPLITTINGS[name]


def _special_by_text(meta: Metadata, tokens: list[str]) -> tuple[list[int], set[int]]:
    """The ids at which llama.cpp stops besides EOS, and those that it makes control tokens for their text."""
    ids = {token: index for index, token in enumerate(tokens)}
    stops = sorted(ids[token] for token in STOPS & ids.keys())
    by_text = set(stops)
    for roles, texts in ({"eot": "", "eom": ""} | FILL_IN).items():
        named = (meta.whole(f"{KEY}{role}_token_id", len(tokens), least=0) for role in roles.split())
        if not (found := [index for index in named if index < len(tokens)]):
            by_text.update(found := [ids[text] for text in texts.split() if text in ids][:1])
        stops += found if roles in STOP_ROLES else []
    return stops, by_text


def _template(meta: Metadata) -> str | dict[str, str] | None:
    default = meta.text(TEMPLATE, None)
    named = {key.removeprefix(TEMPLATE + "."): meta.text(key) for key in meta.values if key.startswith(TEMPLATE + ".")}
    return named | ({"default": default} if default else {}) if named else default
