"""Lists and counts of a model's matrices."""

from typing import Any

from innerproduct.model import Anatomy
from innerproduct.model import operations as kinds

ALWAYS_LEFT_OUT = ["the embedding lookup", "norms", "activation functions", "additions"]
LEFT_OUT_IF_SEEN = {
    kinds.ATTENTION: "attention's two products",
    kinds.SOFTMAX: "softmax",
    kinds.CONVOLUTION: "convolutions",
    kinds.MIXING: "products between activations in recurrent layers",
    kinds.UNKNOWN: "operators that the tracer has no rule for",
}


def count_matrices(anatomy: Anatomy) -> int:
    """Every expert counts, and a matrix that runs twice counts once."""
    return sum({operation.name: operation.pieces for operation in anatomy.weights}.values())


def left_out(anatomy: Anatomy) -> list[str]:
    seen = {operation.kind for operation in anatomy.trace.operations}
    return [text for kind, text in LEFT_OUT_IF_SEEN.items() if kind in seen] + ALWAYS_LEFT_OUT


def unreached_experts(anatomy: Anatomy) -> list[str]:
    reached = {(operation.name, operation.piece) for operation in anatomy.weights}
    stacks = {operation.name: operation for operation in anatomy.weights if (operation.name, None) not in reached}
    stacked = [
        operation.matrix_name(piece)
        for name, operation in stacks.items()
        for piece in range(operation.pieces)
        if (name, piece) not in reached
    ]
    idle_layers = [
        name.removesuffix(".weight")
        for name, parameter in anatomy.model.named_parameters()
        if parameter.ndim == 2 and anatomy.block_of(name) is not None and name not in anatomy.trace.touched
    ]
    return stacked + idle_layers


def matrices_by_block_kind(anatomy: Anatomy, tokens: int | None = None) -> list[dict[str, Any]]:
    """Given the trace's number of `tokens`, also the multiply-adds for each."""
    listed = []
    for kind in anatomy.block_kinds:
        first = kind.blocks[0]
        matrices: dict[str, dict[str, Any]] = {}
        for operation in (ran for ran in anatomy.in_block(first) if ran.kind == kinds.WEIGHT):
            name = anatomy.local_name(operation.matrix_name())
            sizes = {"inputs": operation.inputs, "outputs": operation.outputs, "count": operation.pieces}
            matrix = matrices.setdefault(operation.name, {"name": name, **sizes, "shape": operation.stored_shape})
            if tokens:
                matrix["multiply_adds"] = matrix.get("multiply_adds", 0) + operation.token_multiply_adds // tokens
        about: dict[str, Any] = {"kind": kind.label, "count": len(kind.blocks), "blocks": kind.blocks}
        about["matrix_count"] = sum(matrix["count"] for matrix in matrices.values())
        if tokens:
            about["multiply_adds"] = sum(matrix["multiply_adds"] for matrix in matrices.values())
            about["multiply_adds_in_all"] = about["multiply_adds"] * len(kind.blocks)
            about["other_parameters"] = [
                {"name": name.removesuffix(".weight"), "shape": parameter.shape}
                for name, parameter in anatomy.blocks[first].named_parameters()
                if f"{anatomy.stack}.{first}.{name}" not in matrices
            ]
        listed.append({**about, "matrices": list(matrices.values())})
    return listed


def unreached_squares(anatomy: Anatomy) -> int:
    """Square experts that no token of the prompt used, so that a flip could change nothing."""
    shapes = {name.removesuffix(".weight"): parameter.shape for name, parameter in anatomy.model.named_parameters()}
    unreached = (shapes[name.partition("[")[0]] for name in unreached_experts(anatomy))
    return sum(shape[-1] == shape[-2] for shape in unreached)
