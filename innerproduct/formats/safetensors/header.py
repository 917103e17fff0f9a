"""A transformers checkpoint: safetensors or .bin files, whole or in shards, plain or quantised."""

import json
import math
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from innerproduct.base.errors import UserError, listing
from innerproduct.formats.container import Checkpoint, Container, Description, Locate, ModelConfig, Runtime
from innerproduct.formats.errors import Damaged, PartMissing, damaged
from innerproduct.formats.protocol import Weights
from innerproduct.formats.quant_method import QuantMethod, find_method
from innerproduct.formats.safetensors.binary import first_bytes, read_header

# In the order in which transformers prefers them.
ENTRIES = ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"]
SHARD = re.compile(r"(model|pytorch_model)-\d+-of-(?P<count>\d+)\.(safetensors|bin)")
# Tensors that only a quantised checkpoint has. `weight_scale` is not among them, as it tells only beside a `weight`.
QUANTISED_PARTS = re.compile(r"\.(qweight|weight_packed|SCB|absmax)$|_proj_blocks$")
SCALE_ENDINGS = (".weight_scale", ".weight_scale_inv", ".scales")


@dataclass(frozen=True)
class Safetensors(Container):
    methods: tuple[type[QuantMethod], ...]

    def find(self, names: Collection[str]) -> list[str]:
        """Each is a weights file or an index of shards."""
        return [entry for entry in ENTRIES if entry in names]

    def checkpoints(self, names: Collection[str], locate: Locate) -> list[list[str]]:
        """Shards that an earlier save left behind have no index, and an index that it left has no shards."""
        found = [files for files in super().checkpoints(names, locate) if not files[0].endswith(".json")]
        return [list(files) for files in dict.fromkeys(map(tuple, _whole_sets(names) + found))]

    def files(self, name: str, names: Collection[str], locate: Locate) -> list[str]:
        if not name.endswith(".json"):
            return [name]
        try:
            shards = sorted(set(json.loads(locate(name).read_bytes())["weight_map"].values()))
            missing = [shard for shard in shards if shard not in names]
            if not shards or not all(isinstance(shard, str) for shard in shards):
                raise ValueError
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise Damaged(f"{name} is not a valid index of shards. Copy or download it again.") from None
        for whole in _whole_sets(names):
            if Path(whole[0]).suffix == Path(shards[0]).suffix and (missing or set(shards) < set(whole)):
                raise Damaged(
                    f"{name} is stale: it lists {listing(shards, 2)}, but the whole set of shards beside it is "
                    f"{listing(whole, 2)}. Use the index that was saved with those, or save the model again."
                )
        if missing:
            raise PartMissing(
                f"the shard {listing(missing)}, which {name} lists, is missing. Copy or download it again.", missing
            )
        return shards

    def describe(self, checkpoint: Checkpoint) -> Description:
        settings, method = checkpoint.settings, find_method(self.methods, checkpoint.settings)
        runtime = Runtime(not_run=method.not_run() if method else [])
        if not checkpoint.is_downloaded:
            return Description(settings, runtime=runtime)
        return Description(
            settings, sum(self._values(path, settings, method) for path in checkpoint.paths), [], runtime
        )

    def open(self, checkpoint: Checkpoint) -> Weights:
        from innerproduct.formats.safetensors.quantised import QuantisedWeights
        from innerproduct.formats.safetensors.reader import PlainWeights

        stored = PlainWeights(checkpoint.paths)
        if method := find_method(self.methods, checkpoint.settings):
            return QuantisedWeights(stored, method, checkpoint)
        _check_not_quantised(stored.tensors)
        return stored

    def _values(self, path: Path, settings: ModelConfig, method: QuantMethod | None) -> int:
        """About how many weights a file holds. Refuses one that is cut short."""
        if path.suffix == ".safetensors":
            header = read_header(path)
            for kind in self.methods:
                kind.check_writer(header.writer, settings)
            return sum(
                round(math.prod(place.shape) * (method.values_per_element(name, place.dtype) if method else 1))
                for name, place in header.places.items()
            )
        start = first_bytes(path)
        if not start or (start.startswith(b"PK") and not zipfile.is_zipfile(path)):
            raise damaged(path, "its table of contents is missing")
        # The format has no header to read.
        return path.stat().st_size // (2 if "16" in str(settings.get("dtype") or settings.get("torch_dtype")) else 4)


def _check_not_quantised(names: Collection[str]) -> None:
    """Codes read without their scales are other weights."""
    layers = [name.removesuffix(".weight") for name in names if name.endswith(".weight")]
    scales = [layer + ending for layer in layers for ending in SCALE_ENDINGS if layer + ending in names]
    if found := scales + [name for name in names if QUANTISED_PARTS.search(name)]:
        raise UserError(
            f"its weights are quantised (it holds {listing(found, 1)}), but config.json has no quantization_config "
            "to say how. Restore that setting, or use the unquantised checkpoint."
        )


def _whole_sets(names: Collection[str]) -> list[list[str]]:
    sets: dict[tuple[str, ...], list[str]] = {}
    for shard in filter(None, map(SHARD.fullmatch, sorted(names))):
        sets.setdefault(shard.groups(), []).append(shard[0])
    return [shards for (_, count, _), shards in sets.items() if len(shards) == int(count)]
