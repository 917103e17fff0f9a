"""A parameter whose values stay in the checkpoint until something asks for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from innerproduct.probe.origins import name_storage


@dataclass(eq=False)
class Cell:
    """The values that a parameter and its views share."""

    name: str
    read: Callable[[], Tensor]
    changed: Tensor | None = None  # kept, since the checkpoint no longer has them

    # A loop over a matrix's rows should read it once.
    last_read: ClassVar[tuple["Cell", Tensor] | None] = None

    def values(self, to_change: bool = False) -> Tensor:
        if self.changed is not None:
            return self.changed
        if to_change:
            self.changed, Cell.last_read = self.fresh().clone(), None
            return self.changed
        if Cell.last_read is None or Cell.last_read[0] is not self:
            Cell.last_read = None
            Cell.last_read = (self, self.fresh())
        return Cell.last_read[1]

    def fresh(self) -> Tensor:
        # A tracer must not take the reading for the model's own work.
        with _disable_current_modes(), torch.inference_mode(False), torch.no_grad():
            return self.read()


class Unread(Tensor):
    """It acts as the real tensor would: a view of it is unread too, and any other operator reads the values first."""

    cell: Cell
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls: Any, cell: Cell, like: Tensor, device: torch.device) -> "Unread":
        layout = (like.shape, like.stride(), like.storage_offset())
        self = Tensor._make_wrapper_subclass(cls, *layout, dtype=like.dtype, device=device)  # type: ignore[arg-type]
        self.cell = cell
        name_storage(self, cell.name)
        return self

    def __init__(self, *_: Any) -> None:
        pass

    def values(self, to_change: bool = False) -> Tensor:
        whole = self.cell.values(to_change)
        return whole.view(self.dtype).as_strided(self.shape, self.stride(), self.storage_offset())

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        kwargs = kwargs or {}
        if func.is_view and isinstance(first := args[0], Unread):
            if (parts := func.decompose(*args, **kwargs)) is not NotImplemented:
                return parts  # such as `to` and `reshape`, which may copy
            shape = torch.empty(2**40, dtype=first.dtype, device="meta")
            views = func(shape.as_strided(first.shape, first.stride(), first.storage_offset()), *args[1:], **kwargs)
            with torch.inference_mode(False):
                return tree_map_only(Tensor, lambda view: Unread(first.cell, view, first.device), views)
        if torch.Tag.inplace_view in func.tags:
            raise RuntimeError(
                f"{func} cannot change a weight of a model that is read block by block. Assign to .data."
            )
        given = dict(zip((one.name for one in func._schema.arguments), args, strict=False)) | kwargs
        targets = [given.get(one.name) for one in func._schema.arguments if one.alias_info and one.alias_info.is_write]
        for target in tree_leaves(targets):
            if isinstance(target, Unread):
                target.values(to_change=True)
        args, kwargs = tree_map_only(Unread, Unread.values, (args, kwargs))
        return func(*args, **kwargs)

    @property  # type: ignore[override]
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, new: Tensor) -> None:
        if (new.shape, new.dtype, new.device) != (self.shape, self.dtype, self.device) or not self._is_whole():
            raise RuntimeError(f"{self.cell.name} is read from disk, so it keeps its shape, dtype and device.")
        if isinstance(new, Unread) and new._is_whole():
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

    def __repr__(self, **_: Any) -> str:
        return repr(self.values())
