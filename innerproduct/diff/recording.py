"""Every module's output for one prompt, kept so that another model can be set against it later."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.files import digest
from innerproduct.probe.model import Model
from innerproduct.probe.tokens import Tokens
from innerproduct.results.outcome import plain
from innerproduct.text import dtype_name

LOGITS = "logits"
# Of a long prompt, the last positions are kept, and the mean of the others.
POSITIONS = 8


def record_outputs(model: Model, tokenizer: Any, prompt: str) -> dict[str, Any]:
    """`tokenizer` is the reference's."""
    tokens = Tokens(tokenizer, len(model.table), model.tokens.context)
    ids = tokens.encode(prompt, "prompt")
    outputs: dict[str, Tensor] = {}  # in the order in which the modules finish

    def keep(name: str, _: Any, __: Any, output: Any) -> None:
        first = output[0] if isinstance(output, tuple | list) and output else output
        if isinstance(first, Tensor) and first.is_floating_point() and first.numel() and name not in outputs:
            outputs[name] = _thinned(first)

    with ExitStack() as stack:
        for name, module in model.module.named_modules():
            stack.enter_context(module.register_forward_hook(partial(keep, name)))
        scores = model.scores(ids)
    outputs[LOGITS] = scores.cpu().clone()
    anatomy = model.anatomy(ids)
    return {
        "order": list(outputs),
        "blocks": {f"{anatomy.stack}.{index}": index for index in anatomy.blocks},
        "outputs": outputs,
        "ids": ids,
        "rows": len(model.table),
        "dtype": dtype_name(model.dtype),
        "top": plain(tokens.top(scores)),
        "tied_head": f"{anatomy.head.module}.weight" if torch.equal(model.read_out(ids).table, model.table) else None,
    }


def _thinned(output: Tensor) -> Tensor:
    rows = output.reshape(-1, output.shape[-1] if output.ndim else 1)
    if len(rows) > POSITIONS:
        rows = torch.cat([rows[:-POSITIONS].float().mean(0, keepdim=True).to(rows.dtype), rows[-POSITIONS:]])
    return rows.cpu().clone(memory_format=torch.contiguous_format)


def tokenizer_facts(tokenizer: Any, prompt: str) -> dict[str, Any]:
    return {
        "ids of the prompt": tokenizer(prompt, verbose=False)["input_ids"],
        "adds a BOS token": tokenizer("a")["input_ids"][:1] == [tokenizer.bos_token_id],
        "tokens": len(tokenizer),
        "vocabulary (digest)": digest(tokenizer.get_vocab())[:12],
        "chat template (digest)": digest(tokenizer.chat_template)[:12] if tokenizer.chat_template else None,
        **{f"{role} token": getattr(tokenizer, f"{role}_token") for role in ("bos", "eos", "pad", "unk")},
    }
