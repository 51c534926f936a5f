"""The endings of the table files that foretrain reads. Unlike `tables`, this imports no PyArrow."""

JSON_LINES = frozenset({".jsonl", ".ndjson"})
ARROW = frozenset({".arrow", ".feather"})
WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})

TEXT = JSON_LINES | {".csv", ".tsv", ".txt"}
COLUMNAR = ARROW | {".parquet"}
ALL = TEXT | COLUMNAR | WORKBOOKS
