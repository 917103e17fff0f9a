"""The maps that patching gives, for one prompt or for many."""

from typing import Any

from matplotlib.figure import Figure

from innerproduct.plotting import heat_map, token_label

RESTORED = "part of the lead restored"


def by_head(blocks: list[dict[str, Any]], key: str, scale: str, **look: Any) -> Figure | None:
    """Blocks run across, as in every map of the stream. Those without heads are left blank."""
    heads = max((len(block[key]) for block in blocks), default=0)
    if not heads:
        return None
    own = {block["block"]: block[key] for block in blocks}
    columns = [[*own.get(block, []), *[None] * heads][:heads] for block in range(max(own) + 1)]
    return heat_map([*zip(*columns, strict=True)], xlabel="block", ylabel="head", scale=scale, **look)[0]


def patching_maps(result: dict[str, Any]) -> dict[str, Figure]:
    blocks = result["blocks"]
    figures = {"heads": by_head(blocks, "heads", RESTORED, centred=True)}
    if "stream" in blocks[0]:
        cells = [*zip(*(block["stream"] for block in blocks), strict=True)]
        rows = [f"{token_label(token, 10)} {position}" for position, token in enumerate(result["tokens"])]
        figures["stream"] = heat_map(cells, xlabel="before block", scale=RESTORED, rows=rows, centred=True)[0]
    return {name: figure for name, figure in figures.items() if figure}
