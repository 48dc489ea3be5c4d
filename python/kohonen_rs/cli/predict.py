"""`kohonen predict`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from kohonen_rs.cli.table_options import (
    INPUT,
    OUTPUT,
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
    from kohonen_rs.tables.answers import TableMap
    from kohonen_rs.tables.reading import Options, open_table

    require_csv_name(output)
    to_console = output is None or str(output) == "-"
    if to_console:  # The shell may have sent it to the end of the table.
        refuse_overwriting("/dev/stdout", [model, table])
    with (
        nullcontext(sys.stdout.buffer)
        if output is None or to_console
        else atomic_file(output, [model, table])
    ) as file:
        table_map = TableMap.load(model, clusters)
        source = open_table(table, Options(missing=(*table_map.missing, *missing), **reading))
        with row_progress("mapping", source.expected_rows, quiet) as advance:
            summary = table_map.write(source, file, advance)
        file.flush()
    tell(() if quiet else [*source.notes.values(), f"wrote {summary}"], err=True)
