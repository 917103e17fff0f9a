"""The machine and the packages that a run stands on."""

import ast
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

PROCESSOR_MODEL, PANDOC = "processor model", "pandoc"
# These make PyTorch compute as it would on an older processor.
KERNEL_SETTINGS = ("ATEN_CPU_CAPABILITY", "MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA")
CPUINFO = Path("/proc/cpuinfo")
CPU_FIELDS = ("model name", "cpu family", "model", "CPU implementer", "CPU part")


def machine() -> dict[str, str]:
    facts = {"python": platform.python_version(), "system": platform.system(), "processor": platform.machine()}
    return facts | ({PROCESSOR_MODEL: model} if (model := _processor_model()) else {})


def _processor_model() -> str:
    """With its vector instructions, which decide the order of additions, and which a virtual machine may hide."""
    if sys.platform == "darwin":
        return subprocess.run(
            ["sysctl", "-n", "machdep.cpu.brand_string"], capture_output=True, text=True
        ).stdout.strip()
    first = CPUINFO.read_text().partition("\n\n")[0] if CPUINFO.exists() else ""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first, re.MULTILINE))
    vectors = sorted(re.findall(r"\b(?:avx|amx|sve|bf16)\w*", first))
    chosen = [f"{name}={os.environ[name]}" for name in KERNEL_SETTINGS if name in os.environ]
    return " ".join([fields[name] for name in CPU_FIELDS if name in fields] + vectors + chosen)


def installed(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def needed_packages(code: Iterable[bytes], extras: Iterable[str]) -> dict[str, str]:
    """The version of innerproduct with these extras, of each package that `code` imports, and of all that they need.

    One that is needed only on some machines, as CUDA's libraries are, is left for the installer to choose.
    """
    providers = metadata.packages_distributions()
    imported = {package for source in code for module in _imports(source) for package in providers.get(module, [])}
    waiting = [("innerproduct", extra) for extra in ("", *extras)] + [(package, "") for package in imported]
    versions = {}
    for package, extra in waiting:
        if version := installed(package):
            versions[canonicalize_name(package)] = version
            for need in map(Requirement, metadata.requires(package) or []):
                if need.marker is None or str(need.marker) == f'extra == "{extra}"':
                    waiting += {(need.name, further) for further in ("", *need.extras)} - set(waiting)
    return dict(sorted(versions.items()))


def requirements(packages: dict[str, str]) -> bytes:
    """innerproduct itself is installed from the archive's source."""
    lines = [_requirement(package, version) for package, version in packages.items() if package != "innerproduct"]
    return "".join(f"{line}\n" for line in lines).encode()


def _requirement(package: str, version: str) -> str:
    origin = json.loads(metadata.distribution(package).read_text("direct_url.json") or "{}")
    if (checkout := origin.get("vcs_info")) and origin["url"].startswith("https://"):
        inside = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{package} @ {checkout['vcs']}+{origin['url']}@{checkout['commit_id']}{inside}"
    if checkout or "dir_info" in origin:  # under its name, an index may hold a stranger's package
        return f"# {package} {version} was installed from the author's own copy"
    return f"{package}=={Version(version).public}"  # without a label such as +cpu, which names one machine's build


def _imports(source: bytes) -> set[str]:
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}
