"""What each parameter is for, judged by what was done with it."""

from dataclasses import dataclass
from typing import Any

from innerproduct.probe import operations as kinds
from innerproduct.probe.structure import Anatomy

EMBEDDING, HEAD, BEYOND_TEXT = "embedding table", "output layer", "beyond the text part"


@dataclass(frozen=True)
class Parameter:
    name: str
    role: str
    size: int
    active: int  # as many as one token uses
    multiplied: bool


def parameters_by_role(anatomy: Anatomy, module: Any, tokens: int) -> list[Parameter]:
    """`module` is the traced model, or the loaded one, whose checkpoint decides whether the output layer is tied."""
    products = {operation.name: operation for operation in anatomy.weights}
    other_uses = {use.name: use.kind for use in anatomy.trace.of_kind(kinds.LOOKUP, kinds.CONVOLUTION)}
    shares = _expert_shares(anatomy, tokens)
    table = module.get_input_embeddings().weight
    head = getattr(module.get_output_embeddings(), "weight", None)
    head = module.get_parameter(anatomy.head.name) if head is None else head
    multimodal = bool(anatomy.model.config.sub_configs)
    found = []
    for name, parameter in module.named_parameters():
        owner = module.get_submodule(name.rpartition(".")[0])
        if parameter is table or parameter is head:
            role = EMBEDDING if parameter is table else HEAD
        elif name in products:
            special = "experts" if name in anatomy.routing else "routers" if name in anatomy.routers else None
            role = special or anatomy.part_of(products[name]) or "other matrices"
        elif name not in anatomy.trace.touched and anatomy.block_of(name) is None and multimodal:
            role = BEYOND_TEXT
        elif name in other_uses:
            role = "other lookup tables" if other_uses[name] == kinds.LOOKUP else "convolution filters"
        elif name.endswith("bias"):
            role = "biases"
        else:
            role = "norm gains" if "norm" in type(owner).__name__.lower() else "other"
        used, of = shares.get(name, (1, 1))
        multiplied = parameter is head or (name in products and parameter is not table)
        found.append(Parameter(name, role, parameter.numel(), parameter.numel() * used // of, multiplied))
    return found


def _expert_shares(anatomy: Anatomy, tokens: int) -> dict[str, tuple[int, int]]:
    """How many of each stack's experts a token uses. Some models run them all, and keep only the chosen."""
    shares: dict[str, tuple[int, int]] = {}
    for name, routing in anatomy.routing.items():
        products = [operation for operation in anatomy.in_block(anatomy.block_of(name)) if operation.name == name]
        if products:
            ran = sum(operation.rows for operation in products) // tokens
            shares[name] = (min(ran, routing.chosen or ran, products[0].pieces), products[0].pieces)
            if products[0].bias:
                shares[products[0].bias] = shares[name]
    return shares
