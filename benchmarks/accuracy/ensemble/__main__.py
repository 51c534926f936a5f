"""Rebuilds `ensemble`'s constants and figures: `python -m benchmarks.accuracy.ensemble [FOLDER [PART...]]`.

`unlabelled` and `labelled` refit the shipped constants, and judge each pool with constants fitted without it.
`labelled` reads those that `unlabelled` kept. `embeddings` also redraws the paper's figures. Every run ends
by writing the kept results into the docs. With no arguments, it does only that.
"""

import argparse
from pathlib import Path

from benchmarks.accuracy.ensemble import embeddings, labelled, tables, three_nets, unlabelled

PARTS = {"unlabelled": unlabelled.run, "labelled": labelled.run, "embeddings": embeddings.run}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="the folder that holds votes/ and corpus/")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.folder:
        for part in options.parts or PARTS:
            PARTS[part](options.folder)
    tables.write_tables()
    three_nets.write_table()
