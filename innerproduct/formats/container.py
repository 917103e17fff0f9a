"""A kind of weights file, such as safetensors or GGUF, and a checkpoint that is made of such files. No torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innerproduct.formats.errors import Damaged
from innerproduct.formats.protocol import Contradiction, Weights

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

CONFIG = "config.json"
ModelConfig = dict[str, Any]  # a config.json, or a part of one. Each family has keys of its own
Locate = Callable[[str], Path]  # a small file by its name, downloaded if need be


@dataclass(frozen=True)
class Runtime:
    """Where the program that the files were made for does more, or less, than they say."""

    not_run: list[str] = field(default_factory=list)  # what it quantises besides the weights: "the activations"
    unknown: list[str] = field(default_factory=list)  # stored settings whose effect there is not known
    control_by_text: list[str] = field(default_factory=list)  # tokens that it makes special, whatever their stored type

    @property
    def caveat(self) -> str | None:
        if not self.not_run:
            return None
        return f"This checkpoint also quantises {' and '.join(self.not_run)}, and that was not run here."


@dataclass(frozen=True)
class Description:
    """What the headers of a checkpoint's files say."""

    settings: ModelConfig  # of the model that they make
    values: int | None = None  # about how many weights there are; None where the files do not tell
    notes: list[str] = field(default_factory=list)
    runtime: Runtime = field(default_factory=Runtime)
    contradictions: list[Contradiction] = field(default_factory=list)


@dataclass(frozen=True)
class BaseName:
    """The model that an adapter's own config names."""

    name: str  # a folder or a repo
    revision: str


@dataclass(frozen=True)
class Container(ABC):
    self_contained = False  # the file holds the config and the tokenizer too, so the user may name it alone
    text_only = False  # its converter flattens `text_config`, and leaves out any vision tower
    is_adapter = False
    start_bytes = 0  # how much of a file `check_start` needs

    @abstractmethod
    def find(self, names: Collection[str]) -> list[str]:
        """Among a folder's files, the one that stands for each checkpoint. The preferred one comes first."""

    def files(self, name: str, names: Collection[str], locate: Locate) -> list[str]:
        """All the files with the tensors of the checkpoint that `name` stands for."""
        return [name]

    def checkpoints(self, names: Collection[str], locate: Locate) -> list[list[str]]:
        """The files of each one that the folder holds. Of one that is not whole, the first."""
        found = []
        for name in self.find(names):
            try:
                found.append(self.files(name, names, locate))
            except Damaged:
                found.append([name])
        return found

    def base_name(self, locate: Locate) -> BaseName | None:
        return None

    def check_start(self, name: str, start: bytes) -> None:
        """Refuse what a file's first bytes already rule out, before the rest is downloaded."""
        return

    @abstractmethod
    def describe(self, checkpoint: "Checkpoint") -> Description:
        """Refuses what cannot be read. Unless the format is self-contained, the files may not be downloaded yet."""

    @abstractmethod
    def open(self, checkpoint: "Checkpoint") -> Weights: ...

    def tokenizer(self, checkpoint: "Checkpoint") -> "PreTrainedTokenizerBase":
        """Only a self-contained format has one."""
        raise TypeError(f"{type(self).__name__} files hold no tokenizer")

    def comparable(self, text: str) -> str:
        """The text in a form to which a rightly converted tokenizer must give the original's ids."""
        return text


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """All that a format needs to know of a model."""

    format: Container
    folder: str = ""  # holds the weights
    files: list[str] = field(default_factory=list)  # in that folder, those with the tensors
    settings: ModelConfig = field(default_factory=dict)  # those of config.json, or what a GGUF file's stand for
    config_file: str = ""  # empty where the format is self-contained
    tokenizer_folder: str = ""  # empty where the tokenizer is the file's own or the base's
    trust_remote_code: bool = False
    code_commits: dict[str, str] = field(default_factory=dict)  # of the other repos that its own code is in
    base: "Checkpoint | None" = None  # of an adapter
    fault: str | None = None  # why a compared model's files cannot be used

    @property
    def paths(self) -> list[Path]:
        return [Path(self.folder, name) for name in self.files]

    @property
    def is_downloaded(self) -> bool:
        return all(path.is_file() for path in self.paths)
