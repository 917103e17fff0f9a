"""What a trace records."""

from dataclasses import dataclass, field

Shape = tuple[int, ...]

WEIGHT = "weight"  # a weight matrix times vectors
ATTENTION = "attention"  # activations times activations, on either side of a softmax
MIXING = "mixing"  # any other product of activations, as in a state-space model
CONVOLUTION = "convolution"
SOFTMAX = "softmax"
CHOICE = "choice"  # the best few of many, as a router picks experts
LOOKUP = "lookup"
SCALAR = "scalar"  # every number multiplied or divided by a constant, or passed through tanh
UNKNOWN = "unknown"  # looks as if it multiplies, but the tracer has no rule for it


@dataclass
class Operation:
    kind: str
    module: str  # the innermost module that was running
    name: str = ""  # the parameter where there is one, or else the operator
    multiply_adds: int = 0
    left: Shape = ()
    right: Shape = ()
    output: Shape = ()
    value: float = 0  # a scalar's constant, or how many a choice keeps
    repeats: int = 1  # how often the right operand repeats itself, as keys do for a group of query heads
    # The rest is about weight products.
    inputs: int = 0
    outputs: int = 0
    pieces: int = 1  # how many matrices the parameter stacks, as experts are stacked
    piece: int | None = 0  # which of them, or None for several at once
    stored_in_out: bool = False
    bias: str | None = None
    on_zeros: bool = False  # once for a text, standing in for a token before the first

    def matrix_name(self, piece: int | None = None) -> str:
        name = self.name.removesuffix(".weight")
        return name if piece is None or self.pieces == 1 else f"{name}[{piece}]"

    @property
    def token_multiply_adds(self) -> int:
        return 0 if self.on_zeros else self.multiply_adds

    @property
    def rows(self) -> int:
        """How many vectors went through the matrix."""
        return self.multiply_adds // (self.inputs * self.outputs)

    @property
    def stored_shape(self) -> Shape:
        return (self.inputs, self.outputs) if self.stored_in_out else (self.outputs, self.inputs)


@dataclass
class Trace:
    operations: list[Operation] = field(default_factory=list)
    ran: dict[str, Shape] = field(default_factory=dict)  # modules in the order they began, with their input's shape
    touched: set[str] = field(default_factory=set)  # parameters that any operator read
    steps: int = 0  # operators of every sort
    largest: dict[str, int] = field(default_factory=dict)  # for each module, the bytes of the largest tensor it made

    def of_kind(self, *kinds: str) -> list[Operation]:
        return [operation for operation in self.operations if operation.kind in kinds]


def inside(name: str, parent: str) -> bool:
    return name == parent or name.startswith(parent + ".")
