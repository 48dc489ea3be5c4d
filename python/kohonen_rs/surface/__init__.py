"""Range images, their files and their surface features."""

from kohonen_rs.surface.features import Edge, SurfaceFeatures, SurfaceType, surface_features
from kohonen_rs.surface.image import Noise, RangeImage

__all__ = ["Edge", "Noise", "RangeImage", "SurfaceFeatures", "SurfaceType", "surface_features"]
