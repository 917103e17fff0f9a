"""Build transformers' own module round a checkpoint's tensors, none of which is read yet."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from innerproduct.base.errors import UserError, describe, listing
from innerproduct.base.hashes import Stamp, check_unchanged
from innerproduct.formats.parameter_names import Parameters
from innerproduct.formats.transformers_compat import remember_rules, without_conversion
from innerproduct.probe.lazy_tensor import Cell, LazyTensor

FLOATS = ("float32", "bfloat16", "float16", "float64")
ALIGNMENT = 64  # PyTorch's own. Where values start in memory can change the order in which they are added.


@dataclass(frozen=True)
class Slice:
    """What transformers takes a file's tensor to be: `slice[...].to(device, dtype)` gives the parameter."""

    weights: Parameters
    name: str
    place: torch.device
    stamps: Mapping[str, Stamp]

    def __getitem__(self, _: Any) -> "Slice":
        return self

    def to(self, dtype: torch.dtype, **_: Any) -> LazyTensor:
        like = torch.empty(self.weights.tensors[self.name].shape, dtype=dtype, device="meta")
        return LazyTensor(Cell(self.name, lambda: self._read(dtype)), like, self.place)

    def _read(self, dtype: torch.dtype) -> Tensor:
        values = self.weights.read(self.name).to(self.place, dtype).contiguous()
        check_unchanged(self.stamps)
        alone = values.untyped_storage().nbytes() == values.nbytes and not values.data_ptr() % ALIGNMENT
        return values if alone else values.clone()


def build(
    weights: Parameters, dtype: str, device: str, stamps: Mapping[str, Stamp]
) -> tuple[Any, Mapping[str, Collection[str]]]:
    """transformers ties, chooses each tensor's dtype, makes the buffers, and reports what is missing or unused."""
    skeleton, place = weights.skeleton, torch.empty(0, device=device).device
    state: dict[str, Slice | None] = {name: Slice(weights, name, place, stamps) for name in weights.tensors}
    state |= {name: None for name in weights.unused.values() if name not in state}
    try:
        with without_conversion():
            module, report = type(skeleton).from_pretrained(
                None,
                config=skeleton.config,
                state_dict=state,
                dtype=dtype,
                experts_implementation="eager",  # one expert at a time, so that each can be checked
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"its weights do not load ({describe(error)}). Check that the checkpoint is whole.") from None
    remember_rules(module, weights.transforms)
    module.name_or_path = module.config.name_or_path = skeleton.config.name_or_path
    for part in module.modules():
        part._buffers |= {name: buffer.to(device) for name, buffer in part._buffers.items() if buffer is not None}
    return module, report


def choose_dtype(wanted: str, config: Any, weights: Parameters) -> str:
    if wanted != "auto":
        return wanted
    formats = [str(config.dtype).removeprefix("torch."), *(stored.format for stored in weights.tensors.values())]
    quantised = any(stored.bits for stored in weights.tensors.values())
    return next((name for name in formats[: 1 if quantised else None] if name in FLOATS), "float32")


def check_whole(weights: Parameters, also_missing: list[str]) -> None:
    absent = {*weights.missing, *also_missing}
    parts = {name: weights.missing_parts(name) for name in sorted({*weights.unjoined, *weights.misshapen})}
    missing = [name for name in absent if name not in parts] + [part for found in parts.values() for part in found]
    if missing:
        spare = f" It holds {listing(weights.unused, 2)}, for which the model has no place." if weights.unused else ""
        if any(".lora_" in name for name in weights.unused):
            spare = " Its LoRA layers are not merged: in PEFT, call merge_and_unload, or save only the adapter."
        raise UserError(
            f"the checkpoint lacks {listing(sorted(missing))}. transformers would fill the gap with random numbers, "
            f"so nothing is measured. Save or convert the whole model again.{spare}"
        )
    if emptied := [name for name in weights.misshapen if weights.tensors[name].shape == (0,)]:
        raise UserError(
            f"the checkpoint holds {listing(emptied, 3)} with the shape [0]. DeepSpeed ZeRO-3 and FSDP leave such "
            "empty tensors when a model is saved without gathering its weights. Run the checkpoint's "
            "zero_to_fp32.py, or save again with stage3_gather_16bit_weights_on_model_save."
        )
    wrong = [f"the parts of {name} cannot be joined" for name in weights.unjoined] + [
        f"{name} is {list(weights.tensors[name].shape)}, not {list(weights.expected[name])}"
        for name in weights.misshapen
    ]
    if wrong:
        raise UserError(f"its tensors do not fit its config.json: {listing(wrong, 3)}. Mend the one or the other.")
