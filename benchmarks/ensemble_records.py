"""The tables of results that the ensemble benchmarks keep."""

from pathlib import Path

from foretrain.core.tables import write_csv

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
