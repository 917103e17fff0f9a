"""What can be told from a stored tensor's name alone."""

import re
from collections.abc import Collection

TABLE = re.compile(r"^(\D*\.)?(wte|embed_(tokens|in)|((word|tok)_)?embeddings?)$")
HEAD = re.compile(r"^(\D*\.)?(embed_out|lm_head|output)$")
# torch.compile, DDP, FSDP and PEFT add these while they wrap a model.
ANYWHERE = re.compile(r"(?<![^.])(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module|_forward_module)\.")
IN_FRONT = re.compile(r"^(module\.|base_model\.model\.)+")


def unwrap(name: str) -> str:
    return IN_FRONT.sub("", ANYWHERE.sub("", name))


def unwrapped(names: Collection[str]) -> dict[str, str]:
    """The stored name for each name without wrappers. Where two would become one, the second keeps its wrapper."""
    found: dict[str, str] = {}
    for name in names:
        found[name if unwrap(name) in names or unwrap(name) in found else unwrap(name)] = name
    return found
