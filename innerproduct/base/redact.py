"""People leave access tokens and their own paths in configs and code. Neither belongs in what they pass on."""

import os
import re
from pathlib import Path


def without_tokens(content: bytes) -> bytes:
    content = re.sub(rb"\bhf_[A-Za-z0-9]{30,}", b"hf_REMOVED", content)
    token = os.environ.get("HF_TOKEN", "")
    return content.replace(token.encode(), b"hf_REMOVED") if len(token) >= 12 else content


def without_home(content: bytes) -> bytes:
    home = str(Path.home()).rstrip("/").encode()
    if not home or home not in content:
        return content
    return re.sub(rb"(?<![\w.-])" + re.escape(home) + rb"(?![\w.-])", b"~", content)


def without_secrets(content: bytes) -> bytes:
    return without_home(without_tokens(content))
