"""The device that a model runs on."""

import torch

from innerproduct.base.errors import UserError


def best_device() -> str:
    """What `auto` stands for."""
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def prepare_device(device: str) -> None:
    if device != "cpu" and not getattr(torch, device).is_available():
        raise UserError(f"device is {device}, but PyTorch finds no such device here. Use `device: cpu` or `auto`.")
    # TF32 keeps only 10 bits of each factor, so float32 would not mean float32.
    # By these names and not `fp32_precision`, after which torch.export can no longer read them.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    # The rounding bound takes sums to be kept in float32.
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
