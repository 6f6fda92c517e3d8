"""Runs each argument as SQL in DuckDB, and prints a JSON list of each one's rows."""

import json
import sys

import duckdb


def rows(query: str) -> list[dict]:
    result = duckdb.execute(query)
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]


duckdb.execute("set enable_progress_bar = false")
print(json.dumps([rows(query) for query in sys.argv[1:]]))
