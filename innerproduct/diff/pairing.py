"""Both checkpoints' tensors under the reference's names, however each is sharded, prefixed, tied, stacked or fused."""

import itertools
import re
from typing import Any

import torch

from innerproduct.diff.names import expert_of, natural_order, tensor_of
from innerproduct.diff.views import Entry, View, entries_of, joined, part_of_entry, remembering, unstacked
from innerproduct.formats.parameter_names import Parameters, as_parameters
from innerproduct.formats.protocol import Weights
from innerproduct.formats.safetensors.reader import align
from innerproduct.sources.source import Source

# Old checkpoints store masks and tables that are no weights. transformers makes them afresh, and does not save them.
OLD_BUFFER = re.compile(r"(rotary_emb\.inv_freq|position_ids|\.(attn|attention)\.(masked_)?bias)$")
# The order in which the parts of a fused matrix lie, by their first letters.
FUSED = ("qkv", "gu")


class Pairing:
    """`stored` is what each side's files hold. `whole` is what each model runs on, and `a` and `b` are its pieces."""

    def __init__(self, sources: tuple[Source, Source], opened: tuple[Weights, Weights]) -> None:
        self.sources, self.opened = sources, opened
        self.parameters = own, theirs = as_parameters(opened[0], sources[0]), as_parameters(opened[1], sources[1])
        names = align(list(own.stored.tensors), list(theirs.stored.tensors))
        a = entries_of(own.stored)
        b = {names[name]: entry for name, entry in entries_of(theirs.stored).items()}
        self.parameter = {origin: name for name in own.tensors for origin in own.origins(name)}
        self.parameter |= {part: name for name, parts in own.unjoined.items() for part in parts}
        self._their_parameter = {names[origin]: name for name in theirs.tensors for origin in theirs.origins(name)}
        self._as_the_modules_do(a, b, names)
        self.fused_otherwise = self._fuse_alike(a, b)
        self.stored = View(a), View(b)

        unused = {names[name] for name in theirs.unused}
        b = {name: entry for name, entry in b.items() if name in self.parameter or name not in unused}
        a = {name: entry for name, entry in a.items() if name in self.parameter}
        self.table, self.head = (self._spelt(name) for name in _table_and_head(own.skeleton))
        self._untie(a, b)
        a = {name: entry for name, entry in a.items() if name in b or not self._is_spared(name)}
        self.whole = remembering(View(a)), remembering(View(b))
        self.a, self.b = map(unstacked, self.whole)

    @property
    def second_is_whole(self) -> bool:
        """By its own config."""
        theirs = self.parameters[1]
        return not (theirs.missing or theirs.misshapen or theirs.unjoined)

    @property
    def alike(self) -> bool:
        """Is it the same architecture, by names and shapes? A broken checkpoint's shapes say nothing."""
        a, b = (side.tensors for side in self.whole)
        shared = [name for name in a if name in b and (a[name].shape == b[name].shape or not self.second_is_whole)]
        return 2 * len(shared) >= min(len(a), len(b))

    def fits_own_config(self, piece: str) -> bool:
        theirs = self.parameters[1]
        name = self._their_parameter.get(tensor_of(piece), self.parameter.get(tensor_of(piece)))
        return name in theirs.tensors and theirs.tensors[name].shape == theirs.expected[name]

    def spelling(self, pieces: list[str]) -> list[str]:
        """As the reference's files name them."""
        own, names = self.parameters[0], []
        for piece in sorted(pieces, key=natural_order):
            name = tensor_of(piece)
            origins = own.origins(name) if name in own.tensors and name not in own.stored.tensors else [name]
            names += [one for one in origins if expert_of(one) == expert_of(piece)] or origins
        return list(dict.fromkeys(names))

    def _as_the_modules_do(self, a: dict[str, Entry], b: dict[str, Entry], names: dict[str, str]) -> None:
        """Where the files spell one parameter in different ways, transformers' own rules bring them together."""
        own, theirs = self.parameters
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

    def _fuse_alike(self, a: dict[str, Entry], b: dict[str, Entry]) -> bool:
        """Where one family fuses what the other keeps apart, b is cut or joined as a is. Was anything?"""
        groups: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
        for name in a.keys() ^ b.keys():
            *parent, _, ending = ["", "", *name.split(".")]
            groups.setdefault((*parent, ending), ([], []))[name in b].append(name)
        done = False
        for ours, others in groups.values():
            (fused, whole), (parts, apart) = sorted([(ours, a), (others, b)], key=lambda side: len(side[0]))
            letters = {name.split(".")[-2][:1]: name for name in parts if "." in name}
            order = next((order for order in FUSED if set(order) == letters.keys() and len(order) == len(parts)), "")
            shapes = [apart[letters[letter]][0].shape for letter in order]
            if len(fused) != 1 or not order or not all(shapes) or len({shape[1:] for shape in shapes}) > 1:
                continue
            ends = [0, *itertools.accumulate(shape[0] for shape in shapes)]
            if whole[fused[0]][0].shape != (ends[-1], *shapes[0][1:]):
                continue
            if whole is a:
                b[fused[0]] = joined([b.pop(letters[letter]) for letter in order], torch.cat)
            else:
                entry = b.pop(fused[0])
                b |= {letters[one]: part_of_entry(entry, slice(*ends[at : at + 2])) for at, one in enumerate(order)}
            done = True
        return done

    def _untie(self, a: dict[str, Entry], b: dict[str, Entry]) -> None:
        """A tied output layer may be stored or left out. Unless both leave it out, both are given one."""
        tied = [_is_tied(side.skeleton) for side in self.parameters]
        if all(tied) and self.head not in a and self.head not in b:
            return
        self.parameter |= dict(zip((self.table, self.head), _table_and_head(self.parameters[0].skeleton), strict=True))
        for side in itertools.compress((a, b), tied):
            for name, other in itertools.permutations((self.table, self.head)):
                if name not in side and other in side:
                    side[name] = side[other]

    def _spelt(self, parameter: str) -> str:
        spellings = [*self.parameter.items(), *self._their_parameter.items()]
        return next((name for name, its in spellings if its == parameter), parameter)

    def _is_spared(self, name: str) -> bool:
        """The second model has this parameter, and needs no tensor for it: it shares another's."""
        theirs: Parameters = self.parameters[1]
        parameter = self.parameter[name]
        return parameter in theirs.expected and parameter not in {*theirs.tensors, *theirs.unjoined, *theirs.missing}


def _table_and_head(skeleton: Any) -> tuple[str, str]:
    names = {module: name for name, module in skeleton.named_modules()}
    table = names[skeleton.get_input_embeddings()]
    return f"{table}.weight", f"{names.get(skeleton.get_output_embeddings(), table)}.weight"


def _is_tied(skeleton: Any) -> bool:
    return getattr(skeleton.get_output_embeddings(), "weight", None) is skeleton.get_input_embeddings().weight
