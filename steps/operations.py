"""The handful of operations that a model is made of, each run on real tensors with its FLOPs counted."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from innerproduct.step import Result


@torch.no_grad()
def measure() -> Result:
    generator = torch.Generator().manual_seed(0)
    b, t, width, out = 2, 3, 8, 5
    x, other = torch.randn(b, t, width, generator=generator), torch.randn(b, width, 4, generator=generator)
    linear, ids = torch.nn.Linear(width, out, bias=False), torch.tensor([[0, 2, 1], [4, 3, 0]])

    calls = {
        "linear": ("x @ W.T", x, lambda: linear(x)),
        "batched matmul": ("x @ other", x, lambda: x @ other),
        "view": ("x.view(2, 3, 2, 4)", x, lambda: x.view(b, t, 2, 4)),
        "transpose": ("x.transpose(1, 2)", x, lambda: x.transpose(1, 2)),
        "contiguous": ("x.transpose(1, 2).contiguous()", x, lambda: x.transpose(1, 2).contiguous()),
        "elementwise": ("x * x", x, lambda: x * x),
        "softmax": ("x.softmax(-1)", x, lambda: x.softmax(-1)),
        "lookup": ("W[ids]", ids, lambda: torch.nn.functional.embedding(ids, linear.weight)),
    }
    rows = []
    for name, (code, source, call) in calls.items():
        with FlopCounterMode(display=False) as counter:
            y = call()
        cost = {"flops": counter.get_total_flops(), "shares_storage": y.data_ptr() == source.data_ptr()}
        rows.append({"name": name, "code": code, "input": source.shape, "output": y.shape, **cost})

    numbers = {
        "operations": rows,
        "weight_shape": linear.weight.shape,
        "other_shape": other.shape,
        "rows_contiguous": linear.weight[0].is_contiguous(),
        "linear_rule_holds": rows[0]["flops"] == 2 * b * t * width * out,
        "batched_rule_holds": rows[1]["flops"] == 2 * b * t * width * other.shape[-1],
        "softmax_row_sum": x.double().softmax(-1).sum(-1).mean(),
    }
    return Result(numbers, {"operations": rows})
