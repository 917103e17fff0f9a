"""llama.cpp's pre-tokenizers: the patterns that cut a text into words, one after the other, before any merge.

The patterns are those of the models' own tokenizer.json files, under the names that llama.cpp has for them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Splitting:
    patterns: tuple[str, ...]
    whole_words: bool = False  # a word that is a token is taken as it is, whatever the merges would make of it
    adds_bos: bool = False  # unless the file says


GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
DIGIT, DIGITS, THREE_DIGITS = r"\p{N}", r"\p{N}{1,3}", "[0-9][0-9][0-9]"
ENDING = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
LEAD = r"[^\r\n\p{L}\p{N}]?"
CJK = "[\u0800-\u9fa5\uac00-\ud7ff&&\\S]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# llama.cpp tells case apart for the letters a to z alone.
UPPER, LOWER = r"[[\p{L}\p{M}]&&[^a-z]]", r"[[\p{L}\p{M}]&&[^A-Z]]"


def _words(digits: str) -> str:
    return rf"{ENDING}|{LEAD}\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"


def _cased_words(digits: str, ending: str = "") -> str:
    words = f"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"


_BY_NAMES = {
    "default": Splitting((r"[\p{P}$+<=>^~|]+", GPT2, r"\p{N}+", THREE_DIGITS)),
    "gpt-2 phi-2 gigachat a.x-4.0 mellum exaone4 mpt olmo jais trillion granite-docling": Splitting((GPT2,)),
    "smollm starcoder refact command-r codeshell exaone minerva-7b": Splitting((DIGIT, GPT2)),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2": Splitting((_words(DIGITS),), True, True),
    "dbrx smaug-bpe": Splitting((_words(DIGITS),)),
    "qwen2 deepseek-r1-qwen kormo megrez stablelm2": Splitting((_words(DIGIT),)),
    "tekken pixtral": Splitting((_cased_words(DIGIT),), True, True),
    "gpt-4o llama4": Splitting((_cased_words(DIGITS, ENDING + "?"),)),
    "falcon": Splitting((r"[\p{P}$+<=>^~|`]+", GPT2, THREE_DIGITS)),
    "deepseek-coder": Splitting((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", CJK, DIGIT)),
}
SPLITTINGS = {name: splitting for names, splitting in _BY_NAMES.items() for name in names.split()}
