"""Rebuilds `ensemble`'s constants and figures: `python -m benchmarks.accuracy.ensemble SHARED [PART...]`.

`unlabelled` and `labelled` refit the shipped constants, and judge each pool with constants fitted without it.
`labelled` reads those that `unlabelled` kept. `embeddings` also redraws the paper's figures. `tables`
writes the kept results into the docs.
"""

import argparse
from pathlib import Path

from benchmarks.accuracy.ensemble import embeddings, labelled, tables, unlabelled

PARTS = {
    "unlabelled": unlabelled.run,
    "labelled": labelled.run,
    "embeddings": embeddings.run,
    "tables": tables.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds votes/ and corpus/")
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options.shared)
