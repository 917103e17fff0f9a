"""A file's metadata, read by type. It remembers what was asked for, so that nothing is passed over in silence."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from innerproduct.base.errors import UserError

REQUIRED: Any = object()


class Metadata:
    """A key that starts with a dot is the architecture's: ".block_count" stands for "llama.block_count"."""

    def __init__(self, path: Path, values: dict[str, Any]) -> None:
        self.path, self.values = path, values
        self.architecture = str(values.get("general.architecture", ""))
        self.notes: list[str] = []
        self._asked: set[str] = set()

    def spelt(self, key: str) -> str:
        return self.architecture + key if key.startswith(".") else key

    def has(self, key: str) -> bool:
        return self.spelt(key) in self.values

    def unread(self) -> list[str]:
        """The architecture's keys that nothing has asked for."""
        return [key for key in self.values if key.startswith(self.architecture + ".") and key not in self._asked]

    def ignore(self, key: str, instead: str) -> None:
        """The converter writes this key, and llama.cpp does not read it."""
        self._asked.add(self.spelt(key))
        self.notes.append(f"The GGUF file sets {self.said(key)}. llama.cpp runs {instead}, and that is measured here.")

    def said(self, key: str) -> str:
        return f"{self.spelt(key):.80} to {self.values[self.spelt(key)]!r:.60}"

    def refusal(self, what: str) -> UserError:
        return UserError(f"{self.path.name} {what}")

    def cannot_follow(self, key: str, why: str) -> UserError:
        return self.refusal(
            f"sets {self.said(key)}, which cannot be followed here: {why}. Use the original checkpoint."
        )

    def get(self, key: str, default: Any, wanted: str, fits: Callable[[Any], bool]) -> Any:
        self._asked.add(self.spelt(key))
        if not self.has(key):
            if default is REQUIRED:
                raise self.refusal(f"lacks the setting {self.spelt(key)}. Convert the model again.")
            return default
        if not fits(value := self.values[self.spelt(key)]):
            raise self.refusal(f"sets {self.said(key)}, where {wanted} is needed. Convert the model again.")
        return value

    def whole(self, key: str, default: Any = REQUIRED, least: int = 1, most: int = 2**32) -> Any:
        wanted = f"a whole number from {least} to {most:,}"
        return self.get(key, default, wanted, lambda value: type(value) is int and least <= value <= most)

    def real(self, key: str, default: Any = REQUIRED, zero: bool = True) -> Any:
        def fits(value: Any) -> bool:
            return type(value) in (int, float) and 0 <= value < math.inf and (zero or value > 0)

        value = self.get(key, default, "a positive number", fits)
        return as_typed(value) if self.has(key) else value

    def flag(self, key: str, default: Any = REQUIRED) -> Any:
        return self.get(key, default, "true or false", lambda value: type(value) is bool)

    def text(self, key: str, default: Any = REQUIRED) -> Any:
        return self.get(key, default, "text", lambda value: type(value) is str)

    def items(self, key: str, kinds: tuple[type, ...], default: Any = REQUIRED) -> Any:
        wanted = "a list of " + ("texts" if str in kinds else "numbers")
        return self.get(
            key, default, wanted, lambda value: type(value) is list and all(type(v) in kinds for v in value[:1])
        )

    def is_list(self, key: str) -> bool:
        return isinstance(self.values.get(self.spelt(key)), list)

    def per_block(self, key: str, blocks: int, default: Any = REQUIRED) -> list[int]:
        """llama.cpp takes one number for all blocks, or one for each."""
        if not self.is_list(key):
            return [self.whole(key, default, least=0)] * blocks

        def fits(value: list[Any]) -> bool:
            return len(value) == blocks and all(isinstance(item, int) and item >= 0 for item in value)

        return self.get(key, default, f"a whole number for each of {blocks} blocks", fits)


def as_typed(value: float) -> float:
    """The shortest decimal that gives the same float32: 1e-05 as in config.json, not 9.999999747378752e-06."""
    import numpy as np

    return float(str(np.float32(value)))
