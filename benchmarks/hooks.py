"""python -m benchmarks.hooks"""

import statistics

import torch

import innerproduct as ip
from benchmarks.inside import timed
from benchmarks.timing import SMOLLM2, heading, target

ROUNDS = 15


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(2)
    heading("Hooks, against a plain pass of transformers", "Case", "Measured", "At most", "Met", "Detail")
    for name, repo in (("GPT-2", "openai-community/gpt2"), ("SmolLM2", f"{SMOLLM2['repo']}@{SMOLLM2['revision']}")):
        model = ip.load(repo)
        model.run_with_cache("Once")  # finds the sites
        for length in (5, 128):
            ids = torch.arange(1000, 1000 + length)[None]
            ways = [
                lambda: model.module(ids, use_cache=False),  # noqa: B023
                lambda: model.run_with_hooks(ids, {}),  # noqa: B023
                lambda: model.run_with_cache(ids),  # noqa: B023
            ]
            rounds = [[timed(way)[1] for way in ways] for _ in range(ROUNDS)]
            plain, unhooked, cached = map(statistics.median, zip(*rounds, strict=True))
            for case, seconds, most in (("no hook", unhooked, 1.1), ("every site cached", cached, 1.3)):
                detail = f"{seconds * 1e3:.0f} ms against {plain * 1e3:.0f} ms"
                target(f"{name}, {length} tokens, {case}", seconds / plain, most, "×", detail)


if __name__ == "__main__":
    main()
