"""A clustered map of a table file: what `kohonen train` makes and `kohonen predict` applies.

It is saved as a plain `SOM` with more attributes: `clusters_`, the `missing_codes_` that the table
was read with, the `table_columns_` that it had, and `table_header_`, whether it named them.
"""
