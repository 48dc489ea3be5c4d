"""Time `kohonen train` and `predict` on a large table, beside `pandas.read_csv`.

python benches/tables_speed.py [ROWS] [COLUMNS]

The mixed table has as many categories as numbers: skewed amounts, gaps, words and booleans.
Each figure is the best of three new processes. Memory is the peak of anonymous pages, on Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from timing import peak_megabytes

READ_CSV = """import pandas, time
start = time.perf_counter()
pandas.read_csv("table.csv")
print(time.perf_counter() - start)"""


def write_tables(folder: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    centers = 3 * rng.normal(size=(8, columns))
    schema = pa.schema({f"x{i}": pa.float64() for i in range(columns)})
    with (
        csv.CSVWriter(folder / "table.csv", schema) as text,
        parquet.ParquetWriter(folder / "table.parquet", schema) as binary,
    ):
        for start in range(0, rows, 250_000):
            block = rng.normal(rng.choice(centers, min(250_000, rows - start))).round(4)
            for writer in text, binary:
                writer.write_table(pa.table(list(block.T), schema=schema))


def write_mixed_table(folder: Path, rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    groups, cells = rng.integers(8, size=rows), {}
    for i in range(columns // 2):
        numbers = rng.normal(rng.normal(size=8)[groups])
        amounts = (100 * np.exp(numbers) if i % 2 else numbers).round(2)
        cells[f"x{i}"] = pa.array(amounts, mask=(rng.random(rows) < 0.02) & (i % 5 == 0))
    for i in range(columns - columns // 2):
        count = (2, 3, 4, 6, 12)[i % 5]
        usual, other = rng.integers(count, size=8)[groups], rng.integers(count, size=rows)
        values = [f"kind {value}" for value in range(count)] if i else [False, True]
        cells[f"c{i}"] = pa.array(values).take(np.where(rng.random(rows) < 0.7, usual, other))
    csv.write_csv(pa.table(cells), folder / "mixed.csv")


def run(folder: str, *arguments: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE) as job:
        peak = peak_megabytes(job.wait, job.pid)
        seconds, output = time.perf_counter() - start, job.communicate()[0].decode()
    if job.returncode:
        sys.exit(f"{arguments} failed")
    return seconds, peak, output


def main(rows: int = 1_000_000, columns: int = 20) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), rows, columns)
        write_mixed_table(Path(folder), rows, columns)
        seconds, megabytes, call = min(run(folder, "-c", READ_CSV) for _ in range(3))
        print(f"{'pandas.read_csv':44}{seconds:6.2f} s {megabytes:6.0f} MB", end="")
        print(f"  ({float(call):.2f} s in the call itself)")
        for command in [
            "train table.csv -o map -q",
            "train table.parquet -o map -q",
            "train mixed.csv -o mixed -q",
            "predict mixed mixed.csv -o out.csv -q",
            "predict map table.csv -o out.csv -q",
            "predict map table.parquet -o out.csv -q",
            "train --help",
        ]:
            runs = (run(folder, "-m", "kohonen_rs", *command.split()) for _ in range(3))
            seconds, megabytes, _ = min(runs)
            print(f"{command:44}{seconds:6.2f} s {megabytes:6.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
