"""Faults in a checkpoint's files. For the second model of a comparison each is a finding; any other run stops."""

from pathlib import Path

from innerproduct.base.errors import UserError


class Damaged(UserError):
    """The files are not whole."""


class PartMissing(Damaged):
    def __init__(self, message: str, files: list[str] | None = None) -> None:
        super().__init__(message)
        self.files = files or []


class BrokenMatrix(Damaged):
    """The codes, scales and zero points of a quantised matrix do not fit each other, or their config."""

    def __init__(self, message: str, tensor: str = "", how: str = "", lacks_part: bool = False) -> None:
        super().__init__(message)
        self.tensor, self.how, self.lacks_part = tensor, how, lacks_part


def damaged(path: Path, how: str) -> Damaged:
    return Damaged(f"{path.name} is truncated or damaged: {how}. Delete it, and copy or download it again.")
