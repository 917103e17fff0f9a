"""python -m benchmarks.gguf FILE

FILE is SmolLM2-135M at Q4_K_M, made as docs/gguf.md says.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import SMOLLM2, build, cost_of, heading, in_turn, row, target

OPENERS = {
    "innerproduct": "from innerproduct.formats.gguf.description import describe; describe([file])",
    "gguf.GGUFReader": "from gguf import GGUFReader; GGUFReader(file)",
}


def main(file: Path, work: Path) -> None:
    original, quantised = in_turn(
        3,
        lambda repeat: build(work / f"original{repeat}", models=[SMOLLM2]),
        lambda repeat: build(work / f"quantised{repeat}", models=[{"name": "q4", "path": str(file)}]),
    )
    heading("GGUF", "Case", "Measured", "At most", "Met", "Detail")
    detail = f"{quantised.seconds:.1f} s against {original.seconds:.1f} s"
    target("A whole run, against the original's", quantised.seconds / original.seconds, 1.5, "×", detail)
    heading("Reading the header, with Python's start", "Reader", "Seconds")
    for name, code in OPENERS.items():
        script = f"import sys, pathlib; file = pathlib.Path(sys.argv[1]); {code}"
        row(name, f"{cost_of(sys.executable, '-c', script, str(file), folder=work).seconds:.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
