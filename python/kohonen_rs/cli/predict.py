"""`kohonen predict`."""

import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import click

from kohonen_rs.cli.table_options import (
    INPUT,
    OUTPUT,
    importing_estimators,
    parse_clusters,
    reading_options,
    require_csv_name,
    row_progress,
    tell,
)
from kohonen_rs.support.atomic import atomic_file, refuse_overwriting


@click.command()
@click.argument("model", type=INPUT)
@click.argument("table", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, help="The CSV file.  [default: standard output]")
@click.option("--clusters", callback=parse_clusters, metavar="N", help="Cluster the units anew.")
@reading_options
def predict(
    model: Path,
    table: Path,
    output: Path | None,
    clusters: int | str | None,
    quiet: bool,
    missing: tuple[str, ...],
    **reading: Any,
) -> None:
    """Give each row of a table its unit and cluster.

    Writes every data row of TABLE as CSV, adding unit, row, col, cluster and distance. Columns are
    matched by name, and the --missing codes of training still apply.
    """
    from kohonen_rs.tables.reading import Options, open_table

    require_csv_name(output)
    path = None if str(output) == "-" else output
    # The shell may have sent standard output to the end of an input.
    refuse_overwriting(path or "/dev/stdout", [model, table])

    # The table is opened again if the model brings missing codes, which may also mend an error.
    source = None
    with importing_estimators(), suppress(ValueError):
        source = open_table(table, Options(missing=missing, **reading))
    from kohonen_rs.tables.answers import TableMap

    table_map = TableMap.load(model, clusters)
    if source is None or table_map.missing:
        source = open_table(table, Options(missing=(*table_map.missing, *missing), **reading))

    with (
        atomic_file(path) if path else nullcontext(sys.stdout.buffer) as file,
        row_progress("mapping", source.expected_rows, quiet) as advance,
    ):
        summary = table_map.write(source, file, advance)
        file.flush()
    tell(() if quiet else [*source.notes.values(), f"wrote {summary}"], err=True)
