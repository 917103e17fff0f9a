"""People leave access tokens and their own paths in configs and code. Neither belongs in what they pass on."""

import os
import re
from pathlib import Path


def without_secrets(content: bytes) -> bytes:
    content = re.sub(rb"\bhf_[A-Za-z0-9]{30,}", b"hf_REMOVED", content)
    if len(token := os.environ.get("HF_TOKEN", "")) >= 12:
        content = content.replace(token.encode(), b"hf_REMOVED")
    home = str(Path.home()).rstrip("/").encode()
    return (
        re.sub(rb"(?<![\w.-])" + re.escape(home) + rb"(?![\w.-])", b"~", content)
        if home in content and home
        else content
    )
