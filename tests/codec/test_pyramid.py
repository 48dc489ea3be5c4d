"""The lossy pyramid: how its pictures look, its reduced sizes, and its page of the format."""

import hashlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_erosion, gaussian_filter

from kohonen_rs import codec
from kohonen_rs.codec.measure import from_jpeg, psnr, to_jpeg

HERE = Path(__file__).parent
REFERENCE = runpy.run_path(str(HERE / "reference_decoder.py"))


def round_trip(image, **options):
    return codec.decode(codec.encode(image, **options))


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def error_from_afar(original, decoded):
    """The error in brightness that is left after a blur."""
    return rms(gaussian_filter((decoded - original.astype(float)) @ [0.27, 0.65, 0.08], 2))


def bands_of(photo, count):
    """16-bit bands that are mixtures of a photo's channels, with a little noise of their own."""
    rng = np.random.default_rng(0)
    mixed = photo @ rng.uniform(20, 80, (3, count))
    return (mixed + rng.uniform(1, 40, mixed.shape)).astype(np.uint16)


def test_the_specification_names_the_shipped_tables():
    specification = (HERE.parents[1] / "docs/koh-pyramid.md").read_text(encoding="utf-8")
    for tables in REFERENCE["PYRAMID"]["TABLES"]:
        assert hashlib.sha256(tables).hexdigest() in specification


@pytest.mark.parametrize(
    ("part", "quality"),
    [
        (np.s_[:70, :131], 90),
        (np.s_[:130, 100:], 5),
        (np.s_[100:197, :20], 50),
        (np.s_[100:133, 100:165, 1], 75),
    ],
)
def test_the_specification_decodes_perceptual_tiles(photo, part, quality):
    data = codec.encode(photo[part], quality, lossless=False)
    decoded = codec.decode(data)
    assert not np.array_equal(decoded, photo[part])
    np.testing.assert_array_equal(REFERENCE["decode"](data), np.atleast_3d(decoded))


@pytest.mark.parametrize(("height", "width", "bands"), [(70, 33, 3), (1, 90, 2), (17, 21, 9)])
def test_the_specification_decodes_deep_tiles(photo, height, width, bands):
    cube = bands_of(photo[100 : 100 + height, 100 : 100 + width], bands)
    data = codec.encode(cube, psnr=50, alpha=False)
    decoded = codec.decode(data)
    assert not np.array_equal(decoded, cube)
    np.testing.assert_array_equal(REFERENCE["decode"](data), decoded)


@pytest.mark.parametrize("paper", [0, 255])
@pytest.mark.parametrize("quality", [30, 75, 95])
@pytest.mark.parametrize("channels", [np.s_[:], np.s_[1:2]])
def test_a_pure_margin_stays_pure(photo, paper, quality, channels):
    page = np.pad(photo[..., channels], [(50, 70), (61, 40), (0, 0)], constant_values=paper)
    margin = binary_erosion((page == paper).all(axis=2), iterations=8, border_value=1)
    decoded = round_trip(page, quality=quality)
    assert not np.array_equal(decoded, page)
    assert (decoded[margin] != paper).mean() < 0.001


def test_the_default_is_truer_from_afar_than_the_other_tunes(photo):
    default, *others = (
        error_from_afar(photo, round_trip(photo, max_bytes=8000, tune=tune))
        for tune in (None, "ssim", "psnr")
    )
    assert default < 0.9 * min(others)


@pytest.mark.parametrize("quality", [20, 50, 75, 90])
def test_a_quality_is_as_close_as_jpegs_in_fewer_bytes(photo, quality):
    ours, theirs = codec.encode(photo, quality), to_jpeg(photo, quality)
    assert psnr(photo, codec.decode(ours)) > psnr(photo, from_jpeg(theirs)) - 1.6
    assert len(ours) < 0.8 * len(theirs)


def test_color_that_follows_brightness_costs_little(photo):
    gray = photo[..., [1, 1, 1]]
    sepia = (gray * [1, 0.8, 0.5]).astype(np.uint8)
    assert len(codec.encode(sepia)) < len(codec.encode(gray))
    assert psnr(sepia, round_trip(sepia)) > psnr(gray, round_trip(gray)) - 0.5


@pytest.mark.parametrize("factor", [2, 4, 8])
@pytest.mark.parametrize("tune", ["perceptual", "psnr"])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:251, :203, 1], np.s_[:, 100:124]])
def test_a_reduced_picture_is_close_to_the_means_of_the_original(photo, factor, tune, part):
    reduced = codec.decode(codec.encode(photo[part], 90, tune=tune), reduce=factor)
    assert psnr(np.asarray(Image.fromarray(photo[part]).reduce(factor)), reduced) > 33


@pytest.mark.parametrize("factor", [2, 4, 8])
def test_reduced_bands_are_close_to_their_means(photo, factor):
    cube, side = bands_of(photo, 3), 256 // factor
    means = cube.reshape(side, factor, side, factor, 3).mean(axis=(1, 3))
    assert rms(codec.decode(codec.encode(cube, psnr=50), reduce=factor) - means) < np.ptp(cube) / 45


def test_what_bands_share_is_coded_once(photo):
    one = bands_of(photo, 1)
    sizes = [len(codec.encode(x, psnr=45, alpha=False)) for x in (one, one.repeat(8, axis=2))]
    assert sizes[1] < 1.3 * sizes[0]


@pytest.mark.parametrize("wanted", [30, 60, 90])
def test_deep_tiles_hold_the_whole_range(photo, wanted):
    cube = (photo[:100, :100].repeat(3, axis=2) > 128) * np.uint16(65_000) + photo[:100, :100, :1]
    error = round_trip(cube, psnr=wanted, alpha=False) - cube.astype(float)
    assert 20 * np.log10(65_535 / max(rms(error), 1e-9)) >= wanted
