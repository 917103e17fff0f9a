"""A pretend accelerator: tensors that claim to be elsewhere, and note where our code mixes them with the CPU's."""

import traceback
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from innerproduct.probe import products
from innerproduct.probe.origins import storage_of
from tests.support.project import REPO

ELSEWHERE = torch.device("cpu", 1)
OURS = tuple(str(REPO / folder) for folder in ("innerproduct", "steps"))


class SecondDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.held, self.mistakes = {}, set()

    def put(self, tensor):
        self.held[storage_of(tensor)] = tensor  # kept alive, so that its address is not used again
        return tensor

    def has(self, tensor):
        return storage_of(tensor) in self.held

    def blame(self):
        """A real device would raise. Only our own lines are judged, since libraries' C++ sees through the pretence."""
        for frame in reversed(traceback.extract_stack()):
            relayed = frame.name in ("__torch_dispatch__", "__torch_function__")
            if not relayed and frame.filename != __file__ and "/torch/" not in frame.filename:
                if frame.filename.startswith(OURS) or Path(frame.filename).name.startswith("test_"):
                    self.mistakes.add(frame.line)
                return

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        operands = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        places = {self.has(one) for one in operands if one.ndim or self.has(one)}
        indexing = func._opname in ("index", "index_put_") and self.has(args[0])
        if len(places) == 2 and func._opname != "copy_" and not indexing:
            self.blame()
        result = func(*args, **(kwargs or {}))
        if (kwargs or {}).get("device") == ELSEWHERE or (True in places and not func._schema.is_mutable):
            for tensor in (one for one in tree_leaves(result) if isinstance(one, torch.Tensor)):
                self.put(tensor)
        return result


def pretend(monkeypatch):
    device, plain = SecondDevice(), torch._C.TensorBase
    make, suspend = torch.tensor, products._disable_current_modes

    def moved(tensor, away):
        if device.has(tensor) != away:
            tensor = device.put(tensor.clone())
            if not away:
                del device.held[storage_of(tensor)]
        return tensor

    def to(tensor, *arguments, **options):
        given = [one.device if isinstance(one, torch.Tensor) else one for one in (*arguments, *options.values())]
        places = [one == ELSEWHERE for one in given if isinstance(one, torch.device) or one == "cpu"]
        result = plain.to(tensor, *arguments, **options)
        return moved(result, places[0]) if places else result

    def numpy(tensor):
        if device.has(tensor):
            device.mistakes.add("numpy()")
        return plain.numpy(tensor)

    @contextmanager
    def only_the_device():
        with suspend(), device:
            yield

    place = property(lambda tensor: ELSEWHERE if device.has(tensor) else plain.device.__get__(tensor))
    for name, value in {"device": place, "cpu": lambda tensor: moved(tensor, False), "to": to, "numpy": numpy}.items():
        monkeypatch.setattr(torch.Tensor, name, value)
    monkeypatch.setattr(torch, "tensor", lambda *a, **o: moved(make(*a, **o), o.get("device") == ELSEWHERE))
    monkeypatch.setattr(products, "_disable_current_modes", only_the_device)
    return device
