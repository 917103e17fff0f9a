from typing import Any

from matplotlib.figure import Figure

from ._maps import patching_maps


def plot(result: dict[str, Any]) -> dict[str, Figure]:
    return patching_maps(result)
