"""What a trained map can tell about the data."""

from kohonen_rs.estimators.quantizer import Quantizer


class MapAnalysis(Quantizer):
    """The part of `SOM` that reads a fitted map."""
