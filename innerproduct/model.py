"""The types that a step is given, and those that their methods take and give. docs/api.md describes them."""

from innerproduct.probe import operations
from innerproduct.probe.architecture import Architecture
from innerproduct.probe.attention.by_hand import Attended
from innerproduct.probe.attribution.shares import HeadShare, Shares, Split
from innerproduct.probe.cost import Cost, Flops
from innerproduct.probe.hooks import Cache, Hook, Site, replaced
from innerproduct.probe.model import LONG_PROMPT, Model
from innerproduct.probe.operations import Operation
from innerproduct.probe.patching import Patch
from innerproduct.probe.products import Product, SeenEnough, layer_matrix
from innerproduct.probe.readout import ReadOut
from innerproduct.probe.structure import Anatomy, Square
from innerproduct.probe.tokens import Example, Word

__all__ = [
    "LONG_PROMPT",
    "Anatomy",
    "Architecture",
    "Attended",
    "Cache",
    "Cost",
    "Example",
    "Flops",
    "HeadShare",
    "Hook",
    "Model",
    "Operation",
    "Patch",
    "Product",
    "ReadOut",
    "SeenEnough",
    "Shares",
    "Site",
    "Split",
    "Square",
    "Word",
    "layer_matrix",
    "operations",
    "replaced",
]
