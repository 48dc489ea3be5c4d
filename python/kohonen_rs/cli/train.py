"""`kohonen train`."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from kohonen_rs.cli.table_options import (
    INPUT,
    OUTPUT,
    importing_estimators,
    is_model,
    parse_clusters,
    reading_options,
    require_csv_name,
    row_progress,
    tell,
)
from kohonen_rs.support.atomic import (
    atomic_file,
    atomic_path,
    check_output,
    is_standard_output,
    is_stream,
)

_SLOW_VALUES = 50_000_000
"""Training on more values than this, over all epochs, takes long enough to show its progress."""
_TABLE_SUFFIXES = ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".pq", ".npy"


def _shape(_: click.Context, __: click.Parameter, text: str) -> tuple[int, ...] | str:
    if text == "auto":
        return text
    if not (sides := re.fullmatch(r"([1-9][0-9]*) ?[xX×,] ?([1-9][0-9]*)", text)):
        raise click.BadParameter("give rows and columns, such as 10x10, or auto")
    return tuple(map(int, sides.groups()))


def _check_outputs(model: Path, targets: list[Path], table: Path) -> None:
    """Refuse, before any work, outputs that cannot be written or that would destroy something."""
    for path in targets:
        check_output(path, [table])
    files = [os.path.realpath(path) for path in targets if str(path) != os.devnull]
    if len(set(files)) < len(files):
        raise ValueError("--output, --report and --rows must be different files")
    if model.suffix.lower() == ".cod":
        raise ValueError("a .cod file cannot hold scaling and clusters; choose another suffix")
    if model.suffix.lower() in _TABLE_SUFFIXES:
        raise ValueError(
            f"--output is the model, which is no {model.suffix} file; name it such as map.som, "
            "and pass --rows for a table of the results"
        )
    if model.exists() and not is_stream(model) and model.stat().st_size and not is_model(model):
        raise ValueError(f"{model} exists and is no model; remove it, or choose another --output")


@click.command(context_settings={"show_default": True})
@click.argument("table", type=INPUT)
@click.option(
    "-o", "--output", type=OUTPUT, required=True, metavar="MODEL", help="The map to save."
)
@click.option("--report", type=OUTPUT, help="Also write an HTML page to explore the map on.")
@click.option("--rows", type=OUTPUT, help="Also write the rows with their clusters, as CSV.")
@click.option("--shape", default="auto", callback=_shape, metavar="ROWSxCOLS", help="Of the map.")
@click.option("--clusters", default="auto", callback=parse_clusters, metavar="N", help="How many.")
@click.option("--columns", multiple=True, metavar="A,B", help="Use only these columns.")
@click.option("--exclude", multiple=True, metavar="A,B", help="Leave these columns out.")
@click.option("--label", metavar="COLUMN", help="Show this column in the report; do not learn it.")
@click.option("--topology", type=click.Choice(["rectangular", "hexagonal"]), default="rectangular")
@click.option(
    "--scale", type=click.Choice(["robust", "standard", "minmax", "none"]), default="robust"
)
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="Passes over all rows.")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N")
@click.option(
    "--keep",
    multiple=True,
    metavar="[COLUMN=]VALUE",
    help="A run of nines, such as 9999, that is a real value. May be repeated.",
)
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
    keep: tuple[str, ...],
    quiet: bool,
    **reading: Any,
) -> None:
    """Map and cluster the rows of a table.

    TABLE is a CSV, TSV, Excel, Parquet, .npy or SOM_PAK .dat file of any length. Its numbers and
    categories are used, and its layout is recognized; the last options are for when that fails.
    """
    from kohonen_rs.tables.features import gather_features
    from kohonen_rs.tables.reading import Options, open_table

    if shape != "auto":  # Impossible sizes are refused before the table is read.
        from kohonen_rs.clusters.grouping import cluster_count
        from kohonen_rs.learning.geometry import Lattice

        cluster_count(clusters, Lattice.checked(shape, topology, 8, False).units)
    require_csv_name(rows)
    rows = Path("/dev/stdout") if str(rows) == "-" else rows
    targets = [path for path in (output, report, rows) if path is not None]
    _check_outputs(output, targets, table)
    if report is not None and (report.suffix.lower() in _TABLE_SUFFIXES or is_model(report)):
        raise ValueError(f"--report is a web page; name it such as report.html, not {report}")

    def say(lines: list[str]) -> None:
        tell(() if quiet else lines, err=any(map(is_standard_output, targets)))

    with importing_estimators():
        source = open_table(table, Options(**reading))
        with row_progress("reading", source.expected_rows, quiet) as advance:
            features = gather_features(source, columns, exclude, label, advance, keep)
    notes = list(source.notes.values())
    say([*notes, *features.describe()])

    from kohonen_rs.estimators.som import SOM
    from kohonen_rs.learning.start import steady_epochs
    from kohonen_rs.tables.answers import TableMap
    from kohonen_rs.tables.fit import Fit

    som = SOM(
        shape,
        topology=topology,
        epochs=epochs or steady_epochs(len(features.values)),
        scale=None if scale == "none" else scale,
        random_state=seed,
        verbose=not quiet and features.values.size * (epochs or 1) > _SLOW_VALUES,
    )
    fit = Fit.train(som, source, features, clusters)
    som.verbose = False
    say(fit.describe())
    with ExitStack() as outputs:  # No output is replaced until all of them are complete.
        som.save(outputs.enter_context(atomic_path(output)))
        if report is not None:
            from kohonen_rs.tables.report import report as explorer

            explorer(
                som,
                features.table(),
                outputs.enter_context(atomic_path(report)),
                features.label,
                title=table.name,
                notes=[*notes, *features.describe()],
                row_numbers=features.row_numbers,
            )
        if rows is not None:
            file = outputs.enter_context(atomic_file(rows))
            with row_progress("writing", features.data_rows, quiet) as advance:
                TableMap(som, fit.clusters).write(source, file, advance)
    say([*list(source.notes.values())[len(notes) :], f"wrote {', '.join(map(str, targets))}"])
