"""What an AWQ config says. It shares its options with GPTQ's, since GPTQModel writes both."""

from collections.abc import Iterator

from innerproduct.formats.gptq.header import Gptq
from innerproduct.formats.quant_method import Matrices


class Awq(Gptq):
    names = ("awq",)
    skip_keys = ("modules_to_not_convert",)

    @property
    def layout(self) -> str:
        named = (self.config.get(key) for key in ("version", "checkpoint_format", "format"))
        return str(next(filter(None, named), "gemm")).lower()

    def unread(self) -> Iterator[str]:
        if self.config.get("bits", 4) != 4:
            yield f"{self.config['bits']} bits"
        if self.layout != "gemm":
            yield f"the version {self.layout}"
        if self.config.get("backend") == "llm-awq":
            yield "the backend llm-awq"
        yield from self.unread_of_gptqmodel()

    def matrices(self) -> Matrices:
        from innerproduct.formats.awq.reader import AwqMatrix

        return [AwqMatrix]
