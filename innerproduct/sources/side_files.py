"""The small files beside a checkpoint's weights: its tokenizer, chat templates and own code."""

from collections.abc import Collection

from innerproduct.base.errors import UserError
from innerproduct.formats.own_code import TOKENIZER_SETTINGS

VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", ".model", ".tiktoken")
TOKENIZER_EXTRAS = ("merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "emoji.json")
TEMPLATES_FOLDER = "additional_chat_templates"


def tokenizer_files(names: Collection[str], with_code: bool) -> list[str]:
    """With the model's own code, where that is allowed."""
    endings = (*VOCABULARIES, *TOKENIZER_EXTRAS, TOKENIZER_SETTINGS, *([".py"] if with_code else []))
    return sorted(name for name in names if "/" not in name and name.endswith(endings))


def code_files(names: Collection[str]) -> list[str]:
    return [name for name in names if "/" not in name and name.endswith(".py")]


def chat_files(names: Collection[str]) -> list[str]:
    """They change no score, but a comparison reads them."""
    wanted = ("generation_config.json", "chat_template.json")
    return sorted(name for name in names if name in wanted or name.startswith(f"{TEMPLATES_FOLDER}/"))


def has_tokenizer(names: Collection[str]) -> bool:
    return any("/" not in name and name.endswith(VOCABULARIES) for name in names)


def check_tokenizer(names: Collection[str]) -> None:
    # Without a vocabulary transformers builds an empty tokenizer and says nothing. Byte-level ones need only settings.
    if not has_tokenizer(names) and TOKENIZER_SETTINGS not in names:
        raise UserError(
            "it holds no tokenizer (tokenizer.json or the like). Save the tokenizer beside the weights, "
            "with tokenizer.save_pretrained(folder)."
        )
