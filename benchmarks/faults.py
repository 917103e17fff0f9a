"""Plant faults and harmless changes in small seeded models, and count how `compare` names them.

python -m benchmarks.faults gives each plant each cover, with the families in turn. --all takes every family for each.
"""

import argparse
import itertools
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import torch

import innerproduct
from benchmarks.plants import COVERS, FAULTS, HARMLESS, Checkpoint
from benchmarks.timing import heading, row
from innerproduct.results.comparison import VERDICTS, Comparison
from tests.support import tiny

FAMILIES = ("llama", "qwen2", "gemma2", "gpt2", "gpt_neox", "phi3", "mixtral")
SIZES: dict[str, dict[str, float]] = {
    "gemma2": {"head_dim": 8, "final_logit_softcapping": 30.0},
    "gpt2": {"n_inner": 64},
    "gpt_neox": {"rotary_pct": 0.5},  # with less, rope has one frequency, on which theta has no effect
    "mixtral": {"num_local_experts": 4},
}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.text = folder, folder / "text.txt"
        self.text.write_text(3 * tiny.TEXT)

    def original(self, family: str, tuned: bool = False) -> Path:
        """Like real weights, these have gains that lie near one another, and a few columns of outliers."""
        if not (self.folder / family).exists():
            module = tiny.module(family, num_hidden_layers=4, intermediate_size=64, **SIZES.get(family, {}))
            gains = 0.15 * torch.randn(32)
            for name, parameter in module.named_parameters():
                if parameter.ndim == 1 and name.endswith("weight"):
                    parameter.data = (family != "gemma2") + gains + 0.02 * torch.randn(32)
                elif parameter.ndim > 1:
                    parameter.data[..., 5] *= 3
            tiny.save(self.folder / family, module, bos=True)
            ids = torch.tensor(tiny.tokenizer()(tiny.TEXT)["input_ids"][:60])[None]
            optimiser = torch.optim.AdamW(module.parameters(), lr=5e-4, weight_decay=0.1)
            with torch.enable_grad():
                for _ in range(8):
                    module(ids, labels=ids).loss.backward()
                    optimiser.step()
                    optimiser.zero_grad()
            tiny.save(self.folder / f"{family}-tuned", module, bos=True)
        return self.folder / (f"{family}-tuned" if tuned else family)

    def compare(self, family: str, plants: list[str], cover: str = "Bare") -> tuple[list[list[str]], Comparison | None]:
        """Where each was planted, and what was found. Nothing is, if the family has no place for one."""
        checkpoint = Checkpoint.read(self.original(family, cover == "Fine-tuned"))
        torch.manual_seed(0)
        places = [(FAULTS | HARMLESS)[plant][1](checkpoint) for plant in plants]
        # Beside trained weights, another stop token may be meant.
        if not all(places) or ("Another stop token" in plants and cover == "Fine-tuned"):
            return places, None
        COVERS[cover][1](checkpoint)
        shutil.rmtree(self.folder / "planted", ignore_errors=True)
        planted = checkpoint.save(self.folder / "planted")
        return places, innerproduct.compare(self.original(family), planted, text=self.text)


def is_named(found: Comparison, kind: str, places: list[str]) -> bool:
    """That kind and no other, in those places and no others."""
    where = {name.rpartition("rope_parameters.")[2] for fault in found.faults for name in fault.where}
    # Gemma's config holds its activation twice, and uses one.
    wanted = set(places) - ({"hidden_act"} if "hidden_activation" in places else set())
    return {fault.kind for fault in found.faults} == {kind} and where == wanted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true")
    every = parser.parse_args().all
    torch.set_num_threads(1)
    misses = []
    with tempfile.TemporaryDirectory() as scratch:
        bench, families = Bench(Path(scratch)), itertools.cycle(FAMILIES)
        for title, plants in (("Faults named by kind and place", FAULTS), ("Harmless changes with no alarm", HARMLESS)):
            heading(title, "Planted", "Kind" if plants is FAULTS else "Verdict when bare", *COVERS)
            totals, exact = defaultdict[str, list[bool]](list), list[bool]()
            for plant, (expected, _) in plants.items():
                cells = []
                for cover, (level, _) in COVERS.items():
                    results: list[bool] = []
                    for family in itertools.islice(families, len(FAMILIES)):
                        places, found = bench.compare(family, [plant], cover)
                        if found is None:
                            continue
                        right = is_named(found, expected, places[0]) if plants is FAULTS else not found.faults
                        exact += (
                            [found.verdict == max(expected, level, key=VERDICTS.index)] if plants is HARMLESS else []
                        )
                        if not right or exact[-1:] == [False]:
                            misses.append(f"{plant}, {family}, {cover}: {found.sentence}")
                        results.append(right)
                        if not every:
                            break
                    totals[cover] += results
                    cells.append(f"{sum(results)} of {len(results)}" if results else "–")
                row(plant, f"`{expected}`", *cells)
            row("**All**", "", *(f"**{sum(results)} of {len(results)}**" for results in totals.values()))
        print(f"\n{sum(exact)} of the {len(exact)} harmless changes got just the verdict that they should.\n")
    print("\n".join(f"- {miss}" for miss in misses) or "Nothing was missed.")


if __name__ == "__main__":
    main()
