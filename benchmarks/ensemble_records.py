"""What the ensemble benchmarks keep: tables of results, and the shipped calibration."""

import json
from pathlib import Path

from foretrain.core.interval import NORMAL_QUANTILE
from foretrain.core.tables import write_csv
from foretrain.ensemble.calibration import FILE, angle

RESULTS = Path(__file__).with_name("results")


def save(name: str, rows: list[dict]) -> None:
    """Print a table of results, and keep it."""
    columns = {
        key: [row.get(key) for row in rows] for key in dict.fromkeys(key for row in rows for key in row)
    }
    rounded = {
        key: [round(v, 4) if isinstance(v, float) else v for v in cells] for key, cells in columns.items()
    }
    write_csv(RESULTS / f"{name}.csv", rounded)
    print((RESULTS / f"{name}.csv").read_text())


def ship(**constants: float) -> None:
    FILE.write_text(json.dumps(json.loads(FILE.read_text()) | constants, indent=2) + "\n")


def needed_margin(estimate: float, truth: float, doubt: float, samples: int) -> float:
    """The least margin whose interval would hold the truth."""
    noise = NORMAL_QUANTILE**2 / (4 * samples)
    return max((angle(estimate) - angle(truth)) ** 2 - noise, 0) ** 0.5 / doubt
