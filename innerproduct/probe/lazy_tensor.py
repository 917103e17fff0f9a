"""A parameter whose values stay in the checkpoint until something asks for them."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from innerproduct.probe.origins import name_storage


class Cell:
    """The values that a parameter and its views share."""

    last_used: ClassVar[Tensor | None] = None  # kept, so that a loop over a matrix's rows reads it once

    def __init__(self, name: str, read: Callable[[], Tensor], changed: Tensor | None = None) -> None:
        self.name, self.read = name, read
        self.changed = changed  # values that the checkpoint does not have
        self._lent: Callable[[], Parameter | None] = lambda: None
        self._as_lent = (0, 0)

    def lend(self) -> Parameter:
        """The real parameter. It is the same one for as long as anybody holds it."""
        if (real := self._lent()) is None:
            Cell.last_used = None
            with _unseen():
                real = Parameter(self.read() if self.changed is None else self.changed, requires_grad=False)
            name_storage(real, self.name)
            self._lent, self._as_lent = weakref.ref(real), (real._version, real.data_ptr())
        return real

    def keep_changes(self, to_come: bool = False) -> None:
        real = self.lend()
        if to_come or (real._version, real.data_ptr()) != self._as_lent:
            with _unseen():
                self.changed = real.detach()

    def forget_if_put_back(self) -> None:
        with _unseen():
            if self.changed is not None and torch.equal(self.changed, self.read()):
                self.changed = None


class LazyTensor(Tensor):
    """It acts as the real tensor would: a view of it is unread too, and any other operator reads the values first."""

    cell: Cell
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: Any, cell: Cell, like: Tensor, device: torch.device) -> "LazyTensor":
        layout = (like.shape, like.stride(), like.storage_offset())
        self = Tensor._make_wrapper_subclass(cls, *layout, dtype=like.dtype, device=device)
        self.cell = cell
        name_storage(self, cell.name)
        return self

    def __init__(self, *_: Any) -> None:
        pass

    def values(self) -> Tensor:
        Cell.last_used = whole = self.cell.lend()
        return whole.view(self.dtype).as_strided(self.shape, self.stride(), self.storage_offset())

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if func.is_view and isinstance(first := args[0], LazyTensor):
            if (parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                return parts  # such as `to` and `reshape`, which may copy
            shape = torch.empty(2**40, dtype=first.dtype, device="meta")
            views = func(shape.as_strided(first.shape, first.stride(), first.storage_offset()), *args[1:], **kwargs)
            with torch.inference_mode(False):
                return tree_map_only(Tensor, lambda view: LazyTensor(first.cell, view, first.device), views)
        if torch.Tag.inplace_view in func.tags:
            raise RuntimeError(
                f"{func} cannot change a weight of a model that is read block by block. Assign to .data."
            )
        declared = func._schema.arguments
        given = dict(zip((argument.name for argument in declared), args, strict=False)) | kwargs
        targets = [given.get(each.name) for each in declared if each.alias_info and each.alias_info.is_write]
        for target in tree_leaves(targets):
            if isinstance(target, LazyTensor):
                target.cell.keep_changes(to_come=True)
        args, kwargs = tree_map_only(LazyTensor, LazyTensor.values, (args, kwargs))
        return func(*args, **kwargs)

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, new: Tensor) -> None:
        if (new.shape, new.dtype, new.device) != (self.shape, self.dtype, self.device) or not self._is_whole():
            raise RuntimeError(f"{self.cell.name} is read from disk, so it keeps its shape, dtype and device.")
        if isinstance(new, LazyTensor) and new._is_whole():
            self.cell = new.cell
        else:
            self.cell = Cell(self.cell.name, self.cell.read, new.detach().clone(memory_format=torch.contiguous_format))

    def _is_whole(self) -> bool:
        return self.is_contiguous() and not self.storage_offset()

    def tolist(self) -> Any:
        return self.values().tolist()

    def numpy(self, **options: Any) -> Any:
        array = self.values().numpy(**options)
        array.flags.writeable = False  # a change would be lost
        return array

    def data_ptr(self) -> int:
        raise RuntimeError(f"{self.cell.name} is read from disk when it is needed, so it has no address in memory.")

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return repr(self.values())


@contextmanager
def _unseen() -> Iterator[None]:
    """A tracer must not take the reading for the model's own work."""
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch.inference_mode(False), torch.no_grad():
        yield
