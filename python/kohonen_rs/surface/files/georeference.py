"""What GDAL knows about a raster beside its pixels: no-data, scale, offset and the size of a cell.

The sources rank as in GDAL: a `.aux.xml` file, then the TIFF's own tags, then a world file.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

_WGS84_RADIUS, _WGS84_ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # meters, and a pure number
_FOOT, _SURVEY_FOOT = 0.3048, 1200 / 3937  # meters
_EPSG_LENGTHS = {9001: 1.0, 9002: _FOOT, 9003: _SURVEY_FOOT, 9036: 1000.0}  # meters
_EPSG_ANGLES = {9101: 1.0, 9104: math.pi / 648_000, 9105: math.pi / 200}  # radians; else degrees
_NAMED_LENGTHS = {
    **dict.fromkeys(["m", "meter", "meters", "metre", "metres"], 1.0),
    **dict.fromkeys(["ft", "foot", "feet"], _FOOT),
    **dict.fromkeys(["us survey foot", "ftus", "us-ft", "foot_us"], _SURVEY_FOOT),
    **{"cm": 0.01, "mm": 0.001},
}
_GEOGRAPHIC = 2  # GeoTIFF's model type for longitude and latitude
_LARGEST_DEGREES = 0.01  # a cell smaller than this, in an unnamed unit, may well be in degrees
_MOST_SHEAR = 0.01  # the cosine between rows and columns


def _unit_in_name(system: str) -> float:
    """The meters in the unit of a system with a name such as "NAVD88 height (ftUS)"."""
    return _NAMED_LENGTHS.get(system.lower().rpartition("(")[2].rstrip(")"), 1.0)


@dataclass
class Georeference:
    """Each field is None, or neutral, where the files say nothing."""

    no_data: float | None = None
    gain: float = 1.0
    offset: float = 0.0
    """A height is the stored value times `gain`, plus this."""
    transform: tuple[float, ...] | None = None
    """(a, b, c, d, e, f), with x = a·col + b·row + c and y = d·col + e·row + f."""
    named_system: bool = False
    radians_per_unit: float | None = None
    """Of x and y, if they are longitude and latitude."""
    meters_per_unit: float | None = None
    """Of x and y, if they are lengths."""
    meters_per_height: float | None = None

    def read_tags(self, tags: Any, keys: dict[str, Any]) -> None:
        """Take in a TIFF page's tags and its GeoTIFF keys, as tifffile gives them."""
        if (no_data := tags.valueof("GDAL_NODATA")) is not None:
            self.no_data = float(no_data)
        size, tie = tags.valueof("ModelPixelScaleTag"), tags.valueof("ModelTiepointTag")
        if size is not None and size[0] and size[1]:
            col, row, value, x, y, z = (tie or [0.0] * 6)[:6]
            if size[2] and "VerticalCSTypeGeoKey" in keys:
                # With a vertical system, the tags' third axis holds the scale and the offset.
                self.gain, self.offset = size[2], z - value * size[2]
            self.transform = size[0], 0, x - col * size[0], 0, -size[1], y + row * size[1]
        elif (matrix := tags.valueof("ModelTransformationTag")) is not None:
            self.transform = tuple(matrix[i] for i in (0, 1, 3, 4, 5, 7))
        self.named_system = "GTModelTypeGeoKey" in keys
        if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
            unit = keys.get("GeogAngularUnitsGeoKey", 0)
            self.radians_per_unit = _EPSG_ANGLES.get(unit, math.radians(1))
        self.meters_per_unit = _EPSG_LENGTHS.get(keys.get("ProjLinearUnitsGeoKey", 0))
        self.meters_per_height = _EPSG_LENGTHS.get(keys.get("VerticalUnitsGeoKey", 0))
        if "VerticalCSTypeGeoKey" in keys and " + " in keys.get("GTCitationGeoKey", ""):
            # GeoTIFF 1.1 leaves the units to EPSG's registry, whose names give any but the meter.
            across, _, up = keys["GTCitationGeoKey"].rpartition(" + ")
            self.meters_per_unit = self.meters_per_unit or _unit_in_name(across)
            self.meters_per_height = self.meters_per_height or _unit_in_name(up)
        if metadata := tags.valueof("GDAL_METADATA"):
            items = ElementTree.fromstring(metadata).findall("Item[@sample='0']")
            self._read_band({item.get("role", ""): item.text for item in items})

    def read_sidecars(self, path: Path) -> None:
        """Take in the world file and the `.aux.xml` file beside the raster at `path`."""
        end = path.suffix.lower()
        ends = f".{end[1]}{end[-1]}w", f"{end}w", ".wld"
        worlds = (path.with_suffix(case(end)) for end in ends for case in (str.lower, str.upper))
        if self.transform is None and (world := next(filter(Path.is_file, worlds), None)):
            a, d, b, e, x, y = map(float, world.read_bytes().split()[:6])
            self.transform = a, b, x - (a + b) / 2, d, e, y - (d + e) / 2
        if not (auxiliary := Path(f"{path}.aux.xml")).is_file():
            return
        root = ElementTree.parse(auxiliary).getroot()
        if numbers := root.findtext("GeoTransform"):
            c, a, b, f, d, e = map(float, numbers.split(","))
            self.transform = a, b, c, d, e, f
        if system := root.findtext("SRS"):
            self._read_system(system)
        band = root.findall("PAMRasterBand[@band='1']/*")
        self._read_band({item.tag.lower(): item.text for item in band})

    def _read_band(self, items: dict[str, str | None]) -> None:
        self.gain = float(items.get("scale") or self.gain)
        self.offset = float(items.get("offset") or self.offset)
        if no_data := items.get("nodatavalue"):
            self.no_data = float(no_data)
        unit = (items.get("unittype") or "").lower()
        self.meters_per_height = _NAMED_LENGTHS.get(unit, self.meters_per_height)

    def _read_system(self, wkt: str) -> None:
        """In well-known text, a system's own unit is the last one that it names."""
        horizontal, *vertical = re.split(r"VERT_?CS|VERTCRS", wkt)
        units = [re.findall(r'UNIT\["[^"]*",\s*([^],]+)', part) for part in (horizontal, *vertical)]
        unit = float(units[0][-1]) if units[0] else None
        geographic = "PROJ" not in horizontal and "GEO" in horizontal
        self.named_system = True
        self.radians_per_unit, self.meters_per_unit = (unit, None) if geographic else (None, unit)
        if vertical and units[1]:
            self.meters_per_height = float(units[1][-1])

    def spacing(self, shape: tuple[int, ...]) -> tuple[float, float]:
        """The distances between columns and between rows, in the heights' unit."""
        assert self.transform is not None
        a, b, west, d, e, north = self.transform
        east_unit = north_unit = self.meters_per_unit or self.meters_per_height or 1.0
        if self.radians_per_unit:
            latitude = (north + (d * shape[1] + e * shape[0]) / 2) * self.radians_per_unit
            if abs(latitude) >= math.pi / 2:
                raise ValueError("its coordinates are not the degrees that it says: pass spacing")
            # The ellipsoid's radii of curvature along the parallel and along the meridian.
            flattening = 1 - _WGS84_ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
            arc = self.radians_per_unit * _WGS84_RADIUS / math.sqrt(flattening)
            east_unit = arc * math.cos(latitude)
            north_unit = arc * (1 - _WGS84_ECCENTRICITY_SQUARED) / flattening
        elif not self.named_system:
            on_globe = abs(west) <= 360 and abs(north) <= 90
            if on_globe and math.hypot(a, d) < _LARGEST_DEGREES:
                raise ValueError(
                    f"its cells are {math.hypot(a, d):g} wide, and it does not say whether those "
                    "are degrees: pass spacing in the heights' unit"
                )
        across, down = (a * east_unit, d * north_unit), (b * east_unit, e * north_unit)
        dx, dy = math.hypot(*across), math.hypot(*down)
        if abs(across[0] * down[0] + across[1] * down[1]) > _MOST_SHEAR * dx * dy:
            raise ValueError(
                "its rows and columns are not at right angles: warp it to a plain grid"
            )
        height_unit = self.meters_per_height or self.meters_per_unit or 1.0
        return dx / height_unit, dy / height_unit
