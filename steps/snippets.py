"""A few lines to paste after `from load import tok, model`. Each is written for this model, and run."""

from contextlib import suppress
from typing import Any

from innerproduct.model import LONG_PROMPT, Example, Model, Operation
from innerproduct.step import DoesNotApply, Result

OPENING = "from load import tok, model\n\n"
IDS = 'ids = tok({prompt!r}, return_tensors="pt").input_ids.to(model.device)\n'
OTHER_IDS = "import torch\n\nids = torch.tensor([{ids}], device=model.device)  # the prompt, as far as its answer\n"

ROW = """\
table = model.get_input_embeddings().weight
row = table[{token}].tolist()
print("ids:", ids[0].tolist())
print("table:", list(table.shape))
print("row {token} begins:", [round(x, 4) for x in row[:5]])
"""

CLOSENESS = """\
table = model.get_input_embeddings().weight
a = table[{a.ids}].float().mean(0)  # {a.text!r}
b = table[{b.ids}].float().mean(0)  # {b.text!r}
print("lengths:", round(a.norm().item(), 4), round(b.norm().item(), 4))
print("closeness:", round((a @ b / (a.norm() * b.norm())).item(), 4))
"""

SCORE = """\
head = model.get_output_embeddings()
caught = []  # a hook is called with whatever a layer receives
with head.register_forward_pre_hook(lambda _, args: caught.append(args[0])):
    scores = model(ids).logits[0, -1]
h = caught[0][0, -1].tolist()
row = head.weight[{token}].tolist()

total = 0
for i in range(len(h)):
    total += h[i] * row[i]
print("our loop:", round(total, 3))
print("the model:", round(scores[{token}].item(), 3))
"""

LAYER = """
def check(layer, args, y):
    x = args[0].flatten(0, -2)[-1]  # the last token's vector
    ours = x @ {matrix}{bias}
    print("W:", list(layer.weight.shape))
    print("ours:", [round(v, 4) for v in ours[:3].tolist()])
    print("the model:", [round(v, 4) for v in y.flatten(0, -2)[-1, :3].tolist()])

layer = model.get_submodule({module!r})
with layer.register_forward_hook(check):
    model(ids)
"""

FLIP = """
def wrong_way(layer, args, y):  # what a hook returns replaces y
    return args[0] @ {flipped}{bias}  # should be {matrix}

layer = model.get_submodule({module!r})
with layer.register_forward_hook(wrong_way):
    chances = model(ids).logits[0, -1].float().softmax(0)
best = chances.argmax().item()
print("top token:", repr(tok.decode([best])))
print("its chance:", round(chances[best].item(), 4))
"""


def measure(model: Model, prompt: str, target: str, pairs: list[list[str]], *, rival: str | None = None) -> Result:
    numbers: dict[str, Any] = {}
    for name, code in write(model, prompt, model.tokens.example(prompt, target, rival), pairs).items():
        try:
            numbers[name] = {"code": OPENING + code, "printed": run(code, model)}
        except (AttributeError, IndexError, TypeError, ValueError, RuntimeError) as error:
            # Lines this plain cannot suit every model. The report leaves out those that don't run.
            numbers[f"{name}_left_out"] = f"{type(error).__name__}: {error}"
    return Result(numbers, {})


def write(model: Model, prompt: str, example: Example, pairs: list[list[str]]) -> dict[str, str]:
    codes = {}
    for pair in pairs[:1]:
        a, b = (model.tokens.word(text, "pairs") for text in pair)
        codes["closeness"] = CLOSENESS.format(a=a, b=b)
    ids, token = example.prompt, example.target.id
    if len(ids) > LONG_PROMPT:  # too long to print, and all its scores would take gigabytes
        return codes

    as_typed = model.tokenizer(prompt).input_ids == ids
    anatomy, start = model.anatomy(ids), IDS.format(prompt=prompt) if as_typed else OTHER_IDS.format(ids=ids)
    codes |= {"row": start + ROW.format(token=token), "score": start + SCORE.format(token=token)}
    with suppress(DoesNotApply):
        part = anatomy.feed_forward()
        if part.router is None and is_layer(part.widening):
            codes["layer"] = start + LAYER.format(**about(part.widening))
    in_blocks = [
        square.operation
        for square in anatomy.square_matrices()
        if anatomy.block_of(square.operation.module) is not None
    ]
    if in_blocks and is_layer(in_blocks[0]):
        codes["flip"] = start + FLIP.format(**about(in_blocks[0]))
    return codes


def is_layer(operation: Operation) -> bool:
    return operation.name == f"{operation.module}.weight" and operation.pieces == 1


def about(layer: Operation) -> dict[str, str]:
    ways = ["layer.weight", "layer.weight.T"]
    matrix, flipped = ways if layer.stored_in_out else reversed(ways)
    return {"module": layer.module, "matrix": matrix, "flipped": flipped, "bias": " + layer.bias" if layer.bias else ""}


def run(code: str, model: Model) -> list[list[Any]]:
    """The values of each `print`, as values: a later run can then be compared with this one to within rounding."""
    printed: list[list[Any]] = []
    exec(code, {"tok": model.tokenizer, "model": model.module, "print": lambda *values: printed.append(list(values))})
    return printed
