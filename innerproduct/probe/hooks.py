"""Read or replace a site's activation during one pass, through ordinary module hooks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn import Module

from innerproduct.base.errors import UserError
from innerproduct.probe.attention.pattern import reading_pattern
from innerproduct.probe.listener import first_tensor

NAMES = ("resid_pre", "pattern", "z", "mixer_out", "neurons", "mlp_out", "resid_post")  # in running order
Site = tuple[str, int]  # a name and a block
Hook = Callable[[Tensor], Tensor | None]
Hooks = Mapping[Site, Hook] | Mapping[str, Hook] | Mapping[Site | str, Hook]


class Tap(Protocol):
    def attach(self, shape: torch.Size, hook: Hook) -> AbstractContextManager[Any]:
        """`hook` gets the model's own tensor, as [batch, position, ...], and returns another or None."""


@dataclass(frozen=True)
class Input:
    module: Module
    heads: int = 0

    def attach(self, shape: torch.Size, hook: Hook) -> AbstractContextManager[Any]:
        def before(_: Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            x = [*arguments, *keywords.values()][0]
            if (new := hook(x.reshape(*shape, self.heads, -1) if self.heads else x.reshape(*shape, -1))) is None:
                return None
            new = new.reshape(x.shape)
            return ((new, *arguments[1:]), keywords) if arguments else ((), keywords | {next(iter(keywords)): new})

        return self.module.register_forward_pre_hook(before, with_kwargs=True)


@dataclass(frozen=True)
class Output:
    """The sum of some modules' outputs, each times any factor. A change is made in the last of them to run."""

    terms: list[tuple[Module, Tensor | None]]

    @contextmanager
    def attach(self, shape: torch.Size, hook: Hook) -> Iterator[None]:
        earlier: list[Tensor] = []

        def after(factor: Tensor | None, module: Module, _: Any, output: Any) -> Any:
            y = first_tensor(output)
            assert y is not None
            term = (y if factor is None else (y * factor.to(y.device)).to(y.dtype)).reshape(*shape, -1)
            if module is not self.terms[-1][0]:
                return earlier.append(term.clone())
            if (new := hook(sum(earlier, term))) is None:
                return None
            new = new - sum(earlier) if earlier else new
            new = (new if factor is None else new / factor.to(y.device)).to(y.dtype).reshape(y.shape)
            return new if output is y else type(output)([new, *output[1:]])

        with ExitStack() as stack:
            for module, factor in self.terms:
                stack.enter_context(module.register_forward_hook(partial(after, factor)))
            yield


@dataclass(frozen=True)
class Pattern:
    module: Module

    def attach(self, shape: torch.Size, hook: Hook) -> AbstractContextManager[Any]:
        return reading_pattern(self.module, shape, hook)


class NoSuchSite(UserError, KeyError):
    __str__ = UserError.__str__  # a KeyError would put the message in quotes


class Sites(list[Site]):
    """Those that a model has, in running order. A name alone stands for that site in every block that has it."""

    def __init__(self, taps: dict[Site, Tap]) -> None:
        super().__init__(taps)
        self.taps = taps

    def __contains__(self, site: object) -> bool:
        return any(site in (name, (name, block)) for name, block in self)

    def blocks(self, name: str) -> list[int]:
        return [block for own, block in self if own == name]

    def heads(self, block: int) -> int:
        """How many lie side by side in that block's `z`: 0 if it has none."""
        self.matching(("resid_pre", block))
        tap = self.taps.get(("z", block))
        return tap.heads if isinstance(tap, Input) else 0

    def matching(self, *wanted: Site | str) -> list[Site]:
        found: list[Site] = []
        for asked in wanted:
            sites = [(asked, block) for block in self.blocks(asked)] if isinstance(asked, str) else [asked]
            if not sites or not isinstance(sites[0], tuple) or sites[0] not in self.taps:
                raise NoSuchSite(f"this model has no site {asked!r}. It has {describe_sites(self)}.")
            found += sites
        return found

    @contextmanager
    def hooked(self, shape: torch.Size, hooks: Iterable[tuple[Site, Hook]]) -> Iterator[None]:
        """For one pass on ids of this shape. The hooks of one site run in the order given."""
        by_site: dict[Site, list[Hook]] = {}
        for site, hook in hooks:
            by_site.setdefault(site, []).append(hook)
        calls = Counter[Site]()

        def run(site: Site, value: Tensor) -> Tensor | None:
            calls[site] += 1
            if calls[site] > 1:
                raise UserError(f"the hook on {site} was reached twice. A hook cannot itself run the model.")
            given = value
            for hook in by_site[site]:
                value = value if (new := hook(value)) is None else new
            return None if value is given else value

        with ExitStack() as stack:
            for site in by_site:
                stack.enter_context(self.taps[site].attach(shape, partial(run, site)))
            yield
        for site in by_site.keys() - calls.keys():
            raise UserError(f"the hook on {site} never fired: the model did not pass through that site.")

    def guarded(self, hooks: Hooks | None) -> list[tuple[Site, Hook]]:
        """A user's hooks, each of which works on a copy and has its answer checked."""
        if not isinstance(hooks, Mapping | None) or not all(map(callable, (hooks or {}).values())):
            raise UserError("hooks must be a dict from sites to functions, such as {('z', 9): function}.")
        return [
            (site, partial(_guarded, site, hook))
            for wanted, hook in (hooks or {}).items()
            for site in self.matching(wanted)
        ]


def _guarded(site: Site, hook: Hook, value: Tensor) -> Tensor | None:
    copy = value.clone()
    new = copy if (returned := hook(copy)) is None else returned
    if not isinstance(new, Tensor) or new.shape != value.shape:
        found = list(new.shape) if isinstance(new, Tensor) else type(new).__name__
        raise UserError(f"the hook on {site} must return a tensor of shape {list(value.shape)} or None, not {found}.")
    new = new.to(value)
    if torch.equal(new, value) or (value.isnan().any() and torch.allclose(new, value, 0, 0, equal_nan=True)):
        return None
    if site[0] == "pattern":
        raise UserError(f"the hook on {site} changed the weights, which can only be read. Change ('z', {site[1]}).")
    return new.clone()  # the model may go on to change it in place


class Cache(dict[Site, Tensor]):
    """Activations by site, as in `cache["z", 9]`. `lengths` holds the number of tokens in each text."""

    lengths: list[int]

    def __missing__(self, site: object) -> Tensor:
        raise NoSuchSite(f"this cache has no site {site!r}. It has {describe_sites(self)}, as (name, block).")

    def __repr__(self) -> str:
        return f"Cache({describe_sites(self)})"


def describe_sites(sites: Iterable[Site]) -> str:
    """Such as "z and pattern in blocks 0 to 11"."""
    names_by_blocks: dict[tuple[int, ...], list[str]] = {}
    for name, group in groupby(sorted(sites, key=lambda site: NAMES.index(site[0])), key=lambda site: site[0]):
        names_by_blocks.setdefault(tuple(block for _, block in group), []).append(name)

    def span(blocks: tuple[int, ...]) -> str:
        unbroken = len(blocks) > 2 and blocks[-1] - blocks[0] == len(blocks) - 1
        listed = f"{blocks[0]} to {blocks[-1]}" if unbroken else ", ".join(map(str, blocks))
        return f"block{'s' * (len(blocks) > 1)} {listed}"

    return "; ".join(f"{', '.join(names)} in {span(blocks)}" for blocks, names in names_by_blocks.items()) or "none"


@contextmanager
def replaced(module: Module, method: str, function: Callable[..., Any]) -> Iterator[None]:
    """One module's method, for a while."""
    own = vars(module).get(method)
    vars(module)[method] = function
    try:
        yield
    finally:
        del vars(module)[method]
        vars(module).update({method: own} if own else {})
