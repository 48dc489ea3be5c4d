"""`kohonen train`."""

import re
from contextlib import ExitStack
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
from kohonen_rs.support.atomic import atomic_path

_SLOW_VALUES = 50_000_000


def _shape(_: click.Context, __: click.Parameter, text: str) -> tuple[int, ...] | str:
    if text == "auto":
        return text
    if not (sides := re.fullmatch(r"([1-9][0-9]*) ?[xX×,] ?([1-9][0-9]*)", text)):
        raise click.BadParameter("give rows and columns, such as 10x10, or auto")
    return tuple(map(int, sides.groups()))


@click.command(context_settings={"show_default": True})
@click.argument("table", type=INPUT)
@click.option(
    "-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The map to save."
)
@click.option("--report", type=OUTPUT, help="Also write an HTML page of plots and profiles.")
@click.option("--rows", type=OUTPUT, help="Also write the rows with their clusters, as CSV.")
@click.option("--shape", default="auto", callback=_shape, metavar="ROWSxCOLS", help="Of the map.")
@click.option("--clusters", default="auto", callback=parse_clusters, metavar="N", help="How many.")
@click.option("--columns", multiple=True, metavar="A,B", help="Use only these columns.")
@click.option("--exclude", multiple=True, metavar="A,B", help="Leave these columns out.")
@click.option("--label", metavar="COLUMN", help="Show this column in the report; do not learn it.")
@click.option("--topology", type=click.Choice(["rectangular", "hexagonal"]), default="rectangular")
@click.option("--scale", type=click.Choice(["standard", "minmax", "none"]), default="standard")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="Passes over all rows.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N")
@reading_options
def train(
    table: Path,
    output: Path,
    report: Path | None,
    rows: Path | None,
    shape: tuple[int, ...] | str,
    clusters: int | str,
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    label: str | None,
    topology: str,
    scale: str,
    epochs: int | None,
    seed: int,
    quiet: bool,
    **reading: Any,
) -> None:
    """Map and cluster the rows of a table.

    TABLE is a CSV, TSV, .xlsx, Parquet, .npy or SOM_PAK .dat file of any length. Its numeric
    columns are used, and its layout is recognized; the last options are for when that fails.
    """
    from kohonen_rs.clusters.units import cluster_count
    from kohonen_rs.estimators.som import SOM
    from kohonen_rs.learning.geometry import Lattice
    from kohonen_rs.tables.answers import TableMap
    from kohonen_rs.tables.fit import Fit
    from kohonen_rs.tables.reading import Options, open_table
    from kohonen_rs.tables.reading.features import gather_features

    if shape != "auto":  # Impossible sizes are refused before the table is read.
        cluster_count(clusters, Lattice.checked(shape, topology, 8, False).units)
    require_csv_name(rows)
    targets = [path for path in (output, report, rows) if path is not None]
    if len({path.resolve() for path in targets}) < len(targets):
        raise ValueError("--output, --report and --rows must be different files")
    if output.suffix.lower() == ".cod":
        raise ValueError("a .cod file cannot hold scaling and clusters; choose another suffix")
    with ExitStack() as outputs:
        drafts = {path: outputs.enter_context(atomic_path(path, [table])) for path in targets}
        source = open_table(table, Options(**reading))
        with row_progress("reading", source.expected_rows, quiet) as advance:
            features = gather_features(source, columns, exclude, label, advance)
        notes = list(source.notes.values())
        tell(() if quiet else [*notes, *features.describe()])

        som = SOM(
            shape,
            topology=topology,
            epochs=epochs or "auto",
            scale=None if scale == "none" else scale,
            random_state=seed,
            verbose=not quiet and features.values.size * (epochs or 1) > _SLOW_VALUES,
        )
        fit = Fit.train(som, source, features, clusters)
        som.verbose = False
        som.save(drafts[output])
        tell(() if quiet else fit.describe())
        if report is not None:
            from kohonen_rs.tables.report import report_page

            page = report_page(table.name, notes, features, fit)
            drafts[report].write_text(page, encoding="utf-8", errors="replace")
        if rows is not None:
            progress = row_progress("writing", features.data_rows, quiet)
            with drafts[rows].open("wb") as file, progress as advance:
                TableMap(som, fit.clusters).write(source, file, advance)
    later = list(source.notes.values())[len(notes) :]
    tell(() if quiet else [*later, f"wrote {', '.join(map(str, targets))}"])
