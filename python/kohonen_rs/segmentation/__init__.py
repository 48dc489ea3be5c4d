"""Segmentation of range images: a competitive layer under an abstraction tree."""

from kohonen_rs.segmentation.comparison import Comparison, compare_segmentations
from kohonen_rs.segmentation.pipeline import segment
from kohonen_rs.segmentation.result import Border, Region, Segmentation
from kohonen_rs.segmentation.tree import Tree

__all__ = [
    "Border",
    "Comparison",
    "Region",
    "Segmentation",
    "Tree",
    "compare_segmentations",
    "segment",
]
