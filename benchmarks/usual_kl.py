"""Measure what quantised files cost on the built-in text, for the table that a comparison sets its own KL beside.

python -m benchmarks.usual_kl NAME REFERENCE FILE... replaces that model's rows for those files' formats.
"""

import csv
import sys

import innerproduct
from innerproduct.base.tables import to_csv
from innerproduct.diff.evidence import USUAL_KL


def main(model: str, reference: str, *files: str) -> None:
    with USUAL_KL.open(encoding="utf-8", newline="") as stream:
        rows = {(row["format"], row["model"]): row for row in csv.DictReader(stream, quoting=csv.QUOTE_NONNUMERIC)}
    for file in files:
        found = innerproduct.compare(reference, file).numbers
        print(found["sentence"], flush=True)
        if found["verdict"] != "quantised" or not (effect := found["effect"]):
            raise SystemExit(f"{file} is not a sound quantisation of {reference}.")
        figures = {"bits_per_weight": found["bits_per_weight"][1], "kl": effect["kl_mean"]}
        figures |= {"same_top": effect["same_top"]}
        names = {"model": model, "format": found["formats"][1]}
        rows[names["format"], model] = names | {key: float(f"{value:.4g}") for key, value in figures.items()}
        USUAL_KL.write_text(to_csv([rows[key] for key in sorted(rows)]), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
