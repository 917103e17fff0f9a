"""A repo's name, or an address on the Hub as a browser, llama.cpp or Ollama takes it."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from innerproduct.base.errors import UserError

# The oldest repos, such as gpt2, have no owner. huggingface_hub's own parser refuses those.
HUB_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/(?P<repo>[^/?#]+(?:/[^/?#]+)?)"
    r"(?:/(?P<view>tree|blob|raw|resolve|commits?)/(?P<revision>refs/(?:pr|convert)/[^/?#]+|[^/?#]+)(?P<path>/[^?#]*)?"
    r"|/(?:discussions|settings)\b[^?#]*|/)?(?:[?#].*)?",
    re.IGNORECASE,
)
# owner/name:Q4_K_M, or owner/name/folder/file.gguf, with or without the Hub's name in front.
GGUF_ADDRESS = re.compile(
    r"(?:(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/|hf://)?"
    r"(?P<repo>(?!(?:hf|huggingface)\.co/)[^/:]+/[^/:]+)"
    r"(?::(?P<tag>[\w.-]+)|/(?:(?P<folder>.+)/)?(?P<file>[^/]+\.gguf))",
    re.IGNORECASE,
)
TAG = ":"  # a `file` that begins with this is a quantisation's name, to be found among the repo's files
REPO = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
REVISION = re.compile(r"(?!.*\.\.)\w[\w./+@=-]*")


@dataclass(frozen=True)
class Address:
    repo: str
    revision: str | None = None
    subfolder: str | None = None
    file: str | None = None


def is_repo(name: str) -> bool:
    return bool(REPO.fullmatch(name)) and ".." not in name and "--" not in name


def read_address(place: str, typed: str) -> Address:
    pasted, gguf = HUB_ADDRESS.fullmatch(typed.strip()), GGUF_ADDRESS.fullmatch(typed.strip())
    if gguf and is_repo(gguf["repo"]) and not (pasted and pasted["view"]):
        return Address(gguf["repo"], None, gguf["folder"], gguf["file"] or TAG + gguf["tag"])
    repo = pasted["repo"] if pasted else typed.strip().rstrip("/")
    revision = unquote(pasted["revision"]) if pasted and pasted["revision"] else None
    if not is_repo(repo) or (revision and not REVISION.fullmatch(revision)):
        raise UserError(f"{place} is {typed!r}, which is not of the form owner/name. For a folder, use `path:`.")
    if not pasted or not revision:
        return Address(repo)
    path = unquote(pasted["path"] or "").strip("/")
    if pasted["view"].lower() == "tree":
        return Address(repo, revision, path or None)
    folder, _, file = path.rpartition("/")  # any other file stands for the checkpoint that it is a part of
    return Address(repo, revision, folder or None, file if file.lower().endswith(".gguf") else None)
