"""Both checkpoints' tensors under the reference's names, however each is sharded, prefixed, tied, stacked or fused."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from innerproduct.diff.names import PIECE, expert_of, natural_order, tensor_of
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import ALL, Stored, Weights, cut
from innerproduct.formats.registry import open_weights
from innerproduct.formats.skeleton import skeleton_of
from innerproduct.sources.source import Source

# Old checkpoints store masks and tables that are no weights. transformers makes them afresh, and does not save them.
OLD_BUFFER = re.compile(r"(rotary_emb\.inv_freq|position_ids|\.(attn|attention)\.(masked_)?bias)$")
# The order in which the parts of a fused matrix lie, by their first letters.
FUSED = ("qkv", "gu")
KV_HEADS = "num_key_value_heads"


@dataclass(frozen=True)
class Entry:
    stored: Stored
    read: Callable[[slice], Tensor]  # some rows, or ALL

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @classmethod
    def made(cls, like: "Entry", shape: tuple[int, ...], make: Callable[[], Tensor]) -> "Entry":
        """One whose values are worked out whole, each time they are read."""
        size = like.stored.size * math.prod(shape) // max(math.prod(like.shape), 1)
        return cls(replace(like.stored, shape=shape, size=size), lambda rows: cut(make(), rows))


Entries = dict[str, Entry]


class View(Weights):
    """Weights that are made from other weights as they are read. Experts that are named as pieces are stacked."""

    def __init__(self, pieces: Mapping[str, Entry]) -> None:
        stacks: dict[str, list[Entry]] = {}
        for name in sorted(filter(PIECE.fullmatch, pieces), key=natural_order):
            stacks.setdefault(tensor_of(name), []).append(pieces[name])
        self._entries = {name: entry for name, entry in pieces.items() if not PIECE.fullmatch(name)}
        self._entries |= {name: _joined(stack, torch.stack) for name, stack in stacks.items()}
        self.tensors = {name: entry.stored for name, entry in self._entries.items()}

    def read(self, name: str, rows: slice = ALL) -> Tensor:
        return self._entries[name].read(rows)


@dataclass(frozen=True)
class Side:
    source: Source
    weights: Weights  # as its files hold them
    parameters: Parameters  # what its model runs on
    left_out: int = 0  # tensors outside its language model
    image_tokens: frozenset[int] = frozenset()  # which only that part has a use for
    spelling: Mapping[str, str] | None = None  # the files' names, where the parameters are not under them

    @classmethod
    def open(cls, source: Source, text_only: bool) -> "Side":
        """`text_only`: one of the two formats holds a language model alone, so that is what is compared."""
        weights = open_weights(source)
        whole = as_parameters(weights, source)
        text = whole.skeleton.config.get_text_config()
        if not text_only or not any("language_model." in name for name in whole.expected):
            return cls(source, weights, whole)
        source = replace(source, settings=text.to_dict() | {"tie_word_embeddings": _is_tied(whole.skeleton)})
        skeleton, entries = skeleton_of(source), entries_of(whole)
        names = {name.replace("language_model.", ""): name for name in entries}
        names = {short: names[short] for short in skeleton.state_dict() if short in names}
        parameters = Parameters(View({short: entries[name] for short, name in names.items()}), skeleton, True)
        spelling = {short: whole.origins(name)[0] for short, name in names.items()}
        images = frozenset(filter(None, [getattr(whole.skeleton.config, "image_token_id", None)]))
        return cls(source, weights, parameters, len(entries) - len(names) + len(whole.unused), images, spelling)

    @property
    def config(self) -> Any:
        return self.parameters.skeleton.config

    @property
    def is_whole(self) -> bool:
        """By its own config."""
        return not (self.parameters.missing or self.parameters.misshapen or self.parameters.unjoined)


class Alignment:
    """`stored` is what each side's files hold. Of that, `a` and `b` are the pieces that each model runs on, and
    `unloaded` is the rest."""

    def __init__(self, first: Side, second: Side) -> None:
        self.sides = first, second
        own, theirs = first.parameters, second.parameters
        names = _by_prefix(list(own.stored.tensors), list(theirs.stored.tensors))
        a, b = entries_of(own.stored), {names[name]: entry for name, entry in entries_of(theirs.stored).items()}
        self.parameter = {origin: name for name in own.tensors for origin in own.origins(name)}
        self.parameter |= {part: name for name, parts in own.unjoined.items() for part in parts}
        self._their_parameter = {names[origin]: name for name in theirs.tensors for origin in theirs.origins(name)}
        self._name_as_the_modules_do(a, b, names)
        self._fuse_alike(a, b)
        for name in first.weights.runtime_tensors.keys() & second.weights.runtime_tensors.keys():
            for entries, weights in ((a, first.weights), (b, second.weights)):
                entries[name] = Entry(weights.runtime_tensors[name], partial(weights.read, name))
        self.stored = a, b

        loaded = self.parameter.keys() | self._their_parameter.keys()
        loaded |= {names[part] for parts in theirs.unjoined.values() for part in parts}
        ours = {name: entry for name, entry in a.items() if name not in self.parameter}
        self.unloaded = ours, {name: entry for name, entry in b.items() if name in ours or name not in loaded}
        a, b = (
            {name: side[name] for name in side if name not in rest}
            for side, rest in zip((a, b), self.unloaded, strict=True)
        )
        self.table, self.head = (self._spelt(name) for name in _table_and_head(own.skeleton))
        self._untie(a, b)
        a = {name: entry for name, entry in a.items() if name in b or not self._is_shared(name)}
        self.rewritten_settings = self._widen_alike(a, b)
        shared = [name for name in a if name in b and (a[name].shape == b[name].shape or not second.is_whole)]
        # The same architecture, by names and shapes. A broken checkpoint's shapes say nothing.
        self.alike = 2 * len(shared) >= min(len(a), len(b))
        self.a, self.b = _unstacked(a), _unstacked(b)

    @property
    def output_layer(self) -> Entry:
        """The reference's."""
        return self.a.get(self.head) or self.a[self.table]

    def fits_own_config(self, piece: str) -> bool:
        theirs = self.sides[1].parameters
        name = self._their_parameter.get(tensor_of(piece), self.parameter.get(tensor_of(piece)))
        return name in theirs.tensors and theirs.tensors[name].shape == theirs.expected[name]

    def spelling(self, pieces: list[str]) -> list[str]:
        """As the reference's files name them."""
        own, names = self.sides[0].parameters, []
        for piece in sorted(pieces, key=natural_order):
            name = tensor_of(piece)
            origins = own.origins(name) if name in own.tensors and name not in own.stored.tensors else [name]
            names += [origin for origin in origins if expert_of(origin) == expert_of(piece)] or origins
        return [(self.sides[0].spelling or {}).get(name, name) for name in dict.fromkeys(names)]

    def _name_as_the_modules_do(self, a: Entries, b: Entries, names: dict[str, str]) -> None:
        """Where the files spell one parameter in different ways, transformers' own rules bring them together."""
        own, theirs = (side.parameters for side in self.sides)
        made = entries_of(own), entries_of(theirs)
        for name in own.tensors.keys() & theirs.tensors.keys():
            ours, others = own.origins(name), [names[origin] for origin in theirs.origins(name)]
            if set(ours).isdisjoint(others):
                renamed = len(ours) == 1 and own.stored.tensors[ours[0]] == own.tensors[name]
                common = ours[0] if renamed else name
                for side, origins, entries in ((a, ours, made[0]), (b, others, made[1])):
                    for origin in origins:
                        side.pop(origin, None)
                    side[common] = entries[name]
                self.parameter[common] = self._their_parameter[common] = name

    def _fuse_alike(self, a: Entries, b: Entries) -> None:
        """Where one family fuses what the other keeps apart, b is cut or joined as a is."""
        groups: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
        for name in a.keys() ^ b.keys():
            *parent, _, ending = ["", "", *name.split(".")]
            groups.setdefault((*parent, ending), ([], []))[name in b].append(name)
        for ours, others in groups.values():
            (fused, whole), (parts, apart) = sorted([(ours, a), (others, b)], key=lambda side: len(side[0]))
            letters = {name.split(".")[-2][:1]: name for name in parts if "." in name}
            order = next((order for order in FUSED if set(order) == letters.keys() and len(order) == len(parts)), "")
            shapes = [apart[letters[letter]].shape for letter in order]
            if len(fused) != 1 or not order or not all(shapes) or len({shape[1:] for shape in shapes}) > 1:
                continue
            ends = [0, *itertools.accumulate(shape[0] for shape in shapes)]
            if whole[fused[0]].shape != (ends[-1], *shapes[0][1:]):
                continue
            if whole is a:
                b[fused[0]] = _joined([b.pop(letters[letter]) for letter in order], torch.cat)
                continue
            entry = b.pop(fused[0])
            for at, letter in enumerate(order):
                b[letters[letter]] = Entry.made(entry, shapes[at], partial(entry.read, slice(*ends[at : at + 2])))

    def _untie(self, a: Entries, b: Entries) -> None:
        """A tied output layer may be stored or left out. Unless both leave it out, both are given one."""
        tied = [_is_tied(side.parameters.skeleton) for side in self.sides]
        if all(tied) and self.head not in a and self.head not in b:
            return
        names = _table_and_head(self.sides[0].parameters.skeleton)
        self.parameter |= dict(zip((self.table, self.head), names, strict=True))
        for side in itertools.compress((a, b), tied):
            for name, other in itertools.permutations((self.table, self.head)):
                if name not in side and other in side:
                    side[name] = side[other]

    def _widen_alike(self, a: Entries, b: Entries) -> dict[str, int]:
        """Where b has more key and value heads, each of a's is repeated for the queries that shared it."""
        few, many = (getattr(side.config, KV_HEADS, None) for side in self.sides)
        if not (isinstance(few, int) and isinstance(many, int) and 0 < few < many and many % few == 0):
            return {}

        def repeated(entry: Entry) -> Tensor:
            return entry.read(ALL).unflatten(0, (few, -1)).repeat_interleave(many // few, 0).flatten(0, 1)

        other = [name for name in a if name in b and a[name].shape != b[name].shape and a[name].shape]
        wider = [name for name in other if b[name].shape == (a[name].shape[0] * many // few, *a[name].shape[1:])]
        a |= {name: Entry.made(a[name], b[name].shape, partial(repeated, a[name])) for name in wider}
        return {KV_HEADS: many} if wider else {}

    def _spelt(self, parameter: str) -> str:
        spellings = [*self.parameter.items(), *self._their_parameter.items()]
        return next((name for name, its in spellings if its == parameter), parameter)

    def _is_shared(self, name: str) -> bool:
        """The second model has this parameter, and needs no tensor for it: it shares another's."""
        theirs, parameter = self.sides[1].parameters, self.parameter[name]
        return parameter in theirs.expected and parameter not in {*theirs.tensors, *theirs.unjoined, *theirs.missing}


def entries_of(weights: Weights) -> Entries:
    return {name: Entry(stored, partial(weights.read, name)) for name, stored in weights.tensors.items()}


def _by_prefix(reference: list[str], other: list[str]) -> dict[str, str]:
    """For each name in `other`, the reference's name for it. One checkpoint may add a prefix such as "transformer."."""
    known = set(reference)
    choices = [{name: name for name in other}]
    for prefix in sorted({name.partition(".")[0] + "." for name in reference + other}):
        choices.append({name: name if name in known else prefix + name for name in other})
        choices.append({name: name if name in known else name.removeprefix(prefix) for name in other})
    best = max(choices, key=lambda choice: len(known.intersection(choice.values())))
    return {name: renamed if renamed in known else name for name, renamed in best.items()}


def _joined(entries: list[Entry], join: Callable[[list[Tensor]], Tensor]) -> Entry:
    shape = tuple(join([torch.empty(entry.shape, device="meta") for entry in entries]).shape)
    return Entry.made(entries[0], shape, lambda: join([entry.read(ALL) for entry in entries]))


def _unstacked(entries: Entries) -> Entries:
    """Each expert of a stack is a matrix of its own, so that a fault in one is not lost among the others."""

    @functools.lru_cache(maxsize=1)  # a stack may have to be made whole, and is asked for once for each expert
    def stack(name: str) -> Tensor:
        return entries[name].read(ALL)

    def expert(name: str, index: int) -> Tensor:
        return stack(name)[index]

    pieces = {}
    for name, entry in entries.items():
        if len(entry.shape) == 3 and min(entry.shape[1:]) >= 8 and entry.shape[0] > 0:
            for index in range(entry.shape[0]):
                pieces[f"{name}[{index}]"] = Entry.made(entry, entry.shape[1:], partial(expert, name, index))
        else:
            pieces[name] = entry
    return pieces


def _table_and_head(skeleton: Any) -> tuple[str, str]:
    names = {module: name for name, module in skeleton.named_modules()}
    table = names[skeleton.get_input_embeddings()]
    return f"{table}.weight", f"{names.get(skeleton.get_output_embeddings(), table)}.weight"


def _is_tied(skeleton: Any) -> bool:
    return getattr(skeleton.get_output_embeddings(), "weight", None) is skeleton.get_input_embeddings().weight
