"""Watch PyTorch's operators while a model runs. Hooks on nn.Linear would miss experts, routers and GPT-2's layers."""

import functools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode

from innerproduct.probe import operations as kinds
from innerproduct.probe.operations import Operation, Trace, inside
from innerproduct.probe.origins import CONSTANT, LIVE, Origin, Origins, broadcast_factor, is_turned, storage_of

# For each product, where its left operand stands among the arguments. Before it stands what is added.
PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "addmm": 1, "baddbmm": 1, "addmv": 1}
MAY_MULTIPLY = re.compile(
    r"(?<!cu)mm(_|$)|mv(_|$)|matmul|dot|conv|linear$|attention|einsum|fft|addr|rnn|lstm|gru|solve"
)

# Called with the operation, x [..., rows, in], W [..., in, out], what the operator adds, and y [..., rows, out].
OnWeight = Callable[[Operation, Tensor, Tensor, Tensor | None, Tensor], None]


class TooManySteps(Exception):
    pass


class Tracer(TorchDispatchMode):
    def __init__(self, model: torch.nn.Module, on_weight: OnWeight | None = None, most_steps: float = math.inf) -> None:
        super().__init__()
        self.trace = Trace()
        self._origins = Origins(model)
        self._names = {id(module): name for name, module in model.named_modules()}
        self._running = [""]
        self._on_weight = on_weight
        self._most_steps = most_steps
        self._awaiting_bias: dict[int, Operation] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled here, and the guard against it slows every operator

    @contextmanager
    def watching(self, ids: Tensor) -> Iterator[Trace]:
        self._origins.mark(ids, LIVE)
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
            torch.no_grad(),
            self,
        ):
            yield self.trace
        _find_attention(self.trace.of_kind(kinds.MIXING, kinds.SOFTMAX))

    def _enter(self, module: torch.nn.Module, arguments: tuple[Any, ...]) -> None:
        name = self._names.get(id(module), self._running[-1])
        self._running.append(name)
        self.trace.ran.setdefault(name, tuple(getattr(arguments[0], "shape", ())) if arguments else ())

    def _leave(self, *_: Any) -> None:
        self._running.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # On MPS, and under inference_mode, `linear` and its like arrive whole instead of as products.
        if _is_made_of_products(func):
            with self:
                return func.decompose(*args, **(kwargs or {}))
        self.trace.steps += 1
        if self.trace.steps > self._most_steps:
            raise TooManySteps
        operator = func._opname.rstrip("_")
        if operator in ("_local_scalar_dense", "equal") and args[0].is_meta and _asks_yes_or_no(operator, args[0]):
            return False  # a shape has no values to ask about; "no" takes a model's general path
        result = func(*args, **(kwargs or {}))
        if func.is_view:
            return result
        operands = [(tensor, self._origins.of(tensor)) for tensor in _tensors([*args, *(kwargs or {}).values()])]
        results, module = _tensors([result]), self._running[-1]
        self.trace.largest[module] = max([self.trace.largest.get(module, 0), *(tensor.nbytes for tensor in results)])
        self.trace.touched.update(origin.parameter for _, origin in operands if origin.parameter)
        if operator in PRODUCTS:
            self._product(operator, args, result)
            return result
        live = any(origin.live for _, origin in operands)
        if results and (live or operator == "embedding"):
            self._other(operator, func.namespace, args, results[0])
        for tensor in results:
            if operator == "_unsafe_view":
                continue
            if operator != "add":
                self._awaiting_bias.pop(storage_of(tensor), None)
            self._origins.mark(tensor, self._origins.derive(operator, operands, tensor) if operands else CONSTANT)
        return result

    def _record(self, kind: str, name: str, result: Tensor, **facts: Any) -> Operation:
        operation = Operation(kind, self._running[-1], name, output=tuple(result.shape), **facts)
        self.trace.operations.append(operation)
        return operation

    def _product(self, operator: str, args: Any, result: Tensor) -> None:
        left, right = args[PRODUCTS[operator] : PRODUCTS[operator] + 2]
        added = args[0] if PRODUCTS[operator] else None
        from_left, from_right = self._origins.of(left), self._origins.of(right)
        live = from_left.live or from_right.live
        self._origins.mark(result, LIVE if live else CONSTANT)
        self._awaiting_bias.pop(storage_of(result), None)
        count = result.numel() * left.shape[-1]
        if not count:
            return
        if from_right.parameter and not from_left.parameter and right.ndim > 1:
            self._weight(from_right, left, right, added, result)
        elif from_left.parameter and not from_right.parameter and left.ndim > 1:
            x, y = (right[None], result[None]) if right.ndim == 1 else (right.mT, result.mT)
            self._weight(from_left, x, left.mT, None if added is None else added.expand_as(result).view_as(y), y)
        elif live:
            shapes = {"left": tuple(left.shape), "right": tuple(right.shape)}
            repeats = from_right.repeats * broadcast_factor(right)
            self._record(kinds.MIXING, operator, result, multiply_adds=count, repeats=repeats, **shapes)

    def _weight(self, origin: Origin, x: Tensor, matrix: Tensor, added: Tensor | None, y: Tensor) -> None:
        parameter = self._origins.parameters[origin.parameter or ""]
        inputs, outputs = matrix.shape[-2:]
        pieces = max(parameter.numel() // (inputs * outputs), 1)
        several = pieces > 1 and matrix.ndim == 3 and (origin.gathered or matrix.stride(0) != 0)
        by_shape = inputs != outputs and set(parameter.shape[-2:]) == {inputs, outputs}
        operation = self._record(
            kinds.WEIGHT,
            origin.parameter or "",
            y,
            multiply_adds=y.numel() * inputs,
            left=tuple(x.shape),
            inputs=inputs,
            outputs=outputs,
            pieces=pieces,
            piece=None if several else origin.offset // (inputs * outputs),
            stored_in_out=parameter.shape[-1] == outputs if by_shape else is_turned(matrix) == origin.turned,
            bias=None if added is None else self._origins.of(added).parameter,
            on_zeros=self._origins.of(x).blank,
        )
        self._awaiting_bias[storage_of(y)] = operation
        if self._on_weight:
            self._on_weight(operation, x, matrix, added, y)

    def _other(self, operator: str, namespace: str, args: Any, result: Tensor) -> None:
        if operator == "add":
            self._note_bias(args[0], args[1])
        elif operator in ("mul", "div") and isinstance(args[1], int | float):
            self._record(kinds.SCALAR, operator, result, value=args[1])
        elif operator == "tanh":
            self._record(kinds.SCALAR, operator, result)
        elif operator == "embedding":
            self._record(kinds.LOOKUP, self._origins.of(args[0]).parameter or "", result)
        elif operator in ("_softmax", "_safe_softmax"):
            self._record(kinds.SOFTMAX, operator, result)
        elif operator in ("topk", "max", "argmax", "sort"):
            self._record(kinds.CHOICE, operator, result, value=args[1] if operator == "topk" else 0)
        elif operator == "convolution":
            count = result.numel() * math.prod(args[1].shape[1:])
            name = self._origins.of(args[1]).parameter or operator
            shapes = {"left": tuple(args[0].shape), "right": tuple(args[1].shape)}
            self._record(kinds.CONVOLUTION, name, result, multiply_adds=count, **shapes)
        elif operator.startswith("_scaled_dot_product"):
            self._fused_attention(operator, *args[:3])
        elif namespace not in ("aten", "prims") or MAY_MULTIPLY.search(operator):
            self._record(kinds.UNKNOWN, f"{namespace}.{operator}", result)

    def _fused_attention(self, operator: str, queries: Tensor, keys: Tensor, values: Tensor) -> None:
        stacks, length, seen = math.prod(queries.shape[:-2]), queries.shape[-2], keys.shape[-2]
        repeats = self._origins.of(keys).repeats * broadcast_factor(keys) * stacks // math.prod(keys.shape[:-2])
        for inner, columns in ((queries.shape[-1], seen), (seen, values.shape[-1])):
            shapes = ((stacks, length, inner), (stacks, inner, columns), (stacks, length, columns))
            count = stacks * length * inner * columns
            self.trace.operations.append(
                Operation(kinds.ATTENTION, self._running[-1], operator, count, *shapes, repeats=repeats)
            )

    def _note_bias(self, product: Any, bias: Any) -> None:
        if isinstance(product, Tensor) and isinstance(bias, Tensor):
            operation = self._awaiting_bias.pop(storage_of(product), None)
            whole = operation is not None and product.numel() == math.prod(operation.output)
            if operation and whole and operation.outputs in bias.shape:
                origin = self._origins.of(bias)
                operation.bias = operation.bias or origin.parameter or origin.rows_of


@functools.cache
def _is_made_of_products(func: Any) -> bool:
    composite = func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    return bool(composite and MAY_MULTIPLY.search(func._opname))


def _asks_yes_or_no(operator: str, tensor: Tensor) -> bool:
    return operator == "equal" or tensor.dtype == torch.bool


def _tensors(values: list[Any]) -> list[Tensor]:
    flat = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    return [item for item in flat if isinstance(item, Tensor)]


def _find_attention(operations: list[Operation]) -> None:
    """Attention is a product, a softmax of it and another product, all in one module."""
    for index, softmax in enumerate(operations[1:-1], start=1):
        before, after = operations[index - 1], operations[index + 1]
        if softmax.kind == kinds.SOFTMAX and kinds.SOFTMAX not in (before.kind, after.kind):
            if before.module != after.module or not inside(softmax.module, before.module):
                continue
            before.kind = after.kind = kinds.ATTENTION
            # Differential attention, for one, applies the same weights to a second set of values.
            for further in operations[index + 2 : index + 3]:
                if (further.kind, further.module, further.left) == (kinds.MIXING, after.module, after.left):
                    further.kind = kinds.ATTENTION
