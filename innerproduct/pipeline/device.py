"""Which device the steps run on, and with how many threads. Planning must not import torch, so a child asks it."""

import os
import platform
import subprocess
import sys

import psutil

from innerproduct.base.errors import UserError
from innerproduct.base.files import digest, read_memo, to_json, write
from innerproduct.base.paths import CACHE
from innerproduct.pipeline.keys import version

MEMO = CACHE / "device.json"
QUESTION = "from innerproduct.probe.device import best_device; print(best_device())"


def choose_threads(typed: int) -> int:
    """Not from --cores: the number of threads decides the order of additions, and so the last bits."""
    process = psutil.Process()
    cores = len(process.cpu_affinity() or []) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return min(typed, cores or typed)


def choose_device(typed: str, remember: bool) -> str:
    if typed != "auto":
        return typed
    machine = digest(platform.node(), version("torch"), os.environ.get("CUDA_VISIBLE_DEVICES"))
    if machine in (memo := read_memo(MEMO)):
        return memo[machine]
    answer = subprocess.run([sys.executable, "-P", "-c", QUESTION], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise UserError("device is auto, but PyTorch could not say which devices there are. Use `device: cpu`.")
    device = answer.stdout.split()[-1]
    if remember:
        write(MEMO, to_json({**memo, machine: device}))
    return device
