"""Every format that is read. A new one is a folder beside this file, and an entry here."""

from innerproduct.base.errors import UserError
from innerproduct.formats.awq.header import Awq
from innerproduct.formats.bitsandbytes.header import BitsAndBytes
from innerproduct.formats.compressed_tensors.header import CompressedTensors
from innerproduct.formats.container import Checkpoint, Container
from innerproduct.formats.fp8.header import Fp8
from innerproduct.formats.gguf.header import Gguf
from innerproduct.formats.gptq.header import Gptq
from innerproduct.formats.lora.header import Lora
from innerproduct.formats.mlx.header import Mlx
from innerproduct.formats.mxfp4.header import Mxfp4
from innerproduct.formats.protocol import Weights
from innerproduct.formats.safetensors.header import Safetensors

# These are ways to quantise the tensors of a transformers checkpoint.
TRANSFORMERS = Safetensors((Awq, BitsAndBytes, CompressedTensors, Fp8, Gptq, Mlx, Mxfp4))
# These are kinds of file. Of a folder that holds several kinds, the first is read.
CONTAINERS: tuple[Container, ...] = (TRANSFORMERS, Lora(), Gguf())


def open_weights(checkpoint: Checkpoint) -> Weights:
    if checkpoint.fault:
        raise UserError(checkpoint.fault)
    return checkpoint.format.open(checkpoint)
