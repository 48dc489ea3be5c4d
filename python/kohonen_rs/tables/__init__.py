"""A clustered map of a table file: what `kohonen train` makes and `kohonen predict` applies.

`reading` turns a file into batches of columns. For training, `columns` judges each of them,
`features` gathers those that can be learned, and `fit` makes the map. `answers` adds the map's
answers to each row, and `output` spells them as CSV.
"""
