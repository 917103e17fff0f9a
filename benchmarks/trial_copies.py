"""Copies of real checkpoints, open to edits, and the real programs that quantise them."""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from compressed_tensors.compressors.pack_quantized.base import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationConfig, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "pythia": "EleutherAI/pythia-70m",
    "smollm2": "HuggingFaceTB/SmolLM2-135M",
    "smollm2-instruct": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
WEIGHTS = "model.safetensors"
FILES = (WEIGHTS, "config.json", "generation_config.json", "token*.json", "special*.json", "vocab.json", "merges.txt")


def download(model: str) -> Path:
    return Path(snapshot_download(MODELS[model], allow_patterns=list(FILES)))


@dataclass
class Gguf:
    """A matrix is an array of rows: numbers if it is a float type, packed bytes if it is quantised."""

    settings: dict[str, Any]
    tensors: dict[str, np.ndarray]


@dataclass
class Copy:
    """Starts as the reference's files. `path` is the checkpoint as it stands."""

    path: Path
    converted: Path  # llama.cpp's F16 conversion of the reference
    llama_quantize: Path

    @contextmanager
    def tensors(self) -> Iterator[dict[str, torch.Tensor]]:
        tensors = {name: tensor.clone() for name, tensor in load_file(self.path / WEIGHTS).items()}
        yield tensors
        save_file(
            {name: tensor.contiguous() for name, tensor in tensors.items()}, self.path / WEIGHTS, {"format": "pt"}
        )

    @contextmanager
    def json(self, name: str = "config.json") -> Iterator[dict[str, Any]]:
        content = json.loads((self.path / name).read_text("utf-8"))
        yield content
        (self.path / name).write_text(json.dumps(content), "utf-8")

    def set(self, name: str = "config.json", **settings: object) -> None:
        with self.json(name) as content:
            content.update(settings)

    def cast(self, dtype: str) -> None:
        with self.tensors() as tensors:
            tensors.update({name: t.to(getattr(torch, dtype)) for name, t in tensors.items() if t.is_floating_point()})
        self.set(torch_dtype=dtype)

    def resave(self, shard: str = "5GB", **loading: object) -> None:
        source, self.path = self.path, self.path.with_name("resaved")
        AutoModelForCausalLM.from_pretrained(source, **loading).save_pretrained(self.path, max_shard_size=shard)
        AutoTokenizer.from_pretrained(source).save_pretrained(self.path)
        shutil.rmtree(source)

    def bitsandbytes(self, **options: object) -> None:
        self.resave(quantization_config=BitsAndBytesConfig(**options), device_map="cpu")

    def compress(self, bits: int, zero_point_error: int = 0) -> None:
        """Pythia's linear layers as compressed-tensors packs them: asymmetric, in groups of 64."""
        grid = QuantizationArgs(num_bits=bits, symmetric=False, strategy="group", group_size=64)
        scheme = QuantizationScheme(targets=["Linear"], weights=grid)
        with self.tensors() as tensors:
            for name in [name for name, tensor in tensors.items() if ".layers." in name and tensor.ndim == 2]:
                weight = tensors.pop(name)
                groups = weight.unflatten(1, (-1, grid.group_size))
                scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), grid)
                state = {"weight": weight, "weight_scale": scale, "weight_zero_point": zero}
                packed = PackedQuantizationCompressor.compress(state, scheme)
                state["weight_zero_point"] = (
                    (zero.int() - zero_point_error).clamp(min=-(2 ** (bits - 1))).to(zero.dtype)
                )
                packed["weight_zero_point"] = PackedQuantizationCompressor.compress(state, scheme)["weight_zero_point"]
                tensors.update({name.removesuffix("weight") + part: value for part, value in packed.items()})
        config = QuantizationConfig(
            config_groups={"group_0": scheme},
            format="pack-quantized",
            quantization_status="compressed",
            ignore=["embed_out", "lm_head"],
        )
        self.set(quantization_config=config.model_dump(mode="json"))

    def convert(self) -> None:
        """Takes up the ready conversion, so edits to the folder are left behind."""
        self.path = shutil.copyfile(self.converted, self.path.with_name("F16.gguf"))

    def quantise(self, kind: str) -> None:
        source, self.path = self.path, self.path.with_name(f"{kind}.gguf")
        subprocess.run([self.llama_quantize, source, self.path, kind, "1"], check=True, capture_output=True)

    @contextmanager
    def gguf(self) -> Iterator[Gguf]:
        reader = gguf.GGUFReader(self.path)
        settings = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
        file = Gguf(settings, {tensor.name: np.array(tensor.data) for tensor in reader.tensors})
        yield file
        self.path = self.path.with_stem(f"{self.path.stem}-copy")
        writer = gguf.GGUFWriter(self.path, settings.pop("general.architecture"))
        for key, value in settings.items():
            types = reader.fields[key].types if key in reader.fields else [gguf.GGUFValueType.get_type(value)]
            writer.add_key_value(key, value, *types)
        for tensor in reader.tensors:
            writer.add_tensor(tensor.name, file.tensors[tensor.name], raw_dtype=tensor.tensor_type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
