import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw
from skimage.metrics import structural_similarity
from skimage.segmentation import slic

from kohonen_rs import codec
from kohonen_rs.codec.measure import from_jpeg, psnr, ssim, to_jpeg

sides = st.integers(1, 40)
shapes = st.tuples(sides, sides) | st.tuples(sides, sides, st.integers(1, 4))
images = arrays(st.sampled_from([bool, np.uint8, np.uint16]), shapes)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def round_trip(image, **options):
    return codec.decode(codec.encode(image, **options))


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape).astype(dtype)


@quick
@given(images)
def test_lossless_keeps_values_shape_and_dtype(image):
    np.testing.assert_array_equal(round_trip(image, lossless=True), image, strict=True)


@quick
@given(images, st.sampled_from([{}, {"method": "blocks"}, {"lossless": False, "quality": 1}]))
def test_every_method_keeps_shape_dtype_and_alpha(image, options):
    decoded = round_trip(image, **options)
    assert (decoded.shape, decoded.dtype) == (image.shape, image.dtype)
    if image.shape[2:] in ((2,), (4,)):
        np.testing.assert_array_equal(decoded[..., -1], image[..., -1])


@quick
@given(images, st.floats(1, 70), st.sampled_from(["psnr", "ssim"]))
def test_a_requested_psnr_is_met(image, wanted, tune):
    peak = 1 if image.dtype == bool else np.iinfo(image.dtype).max
    error = np.mean((round_trip(image, psnr=wanted, tune=tune) - image.astype(float)) ** 2)
    assert error <= peak**2 / 10 ** (wanted / 10)


@pytest.mark.parametrize("wanted", [24, 33, 42])
def test_a_requested_psnr_is_not_overshot(wide_photo, wanted):
    assert wanted <= psnr(wide_photo, round_trip(wide_photo, psnr=wanted, effort=2)) < wanted + 0.2


@pytest.mark.parametrize("wanted", [70, float("inf")])
def test_an_unreachable_psnr_is_met_losslessly(photo, wanted):
    np.testing.assert_array_equal(round_trip(photo, psnr=wanted), photo)


@pytest.mark.parametrize("limit", [150, 2_000, 30_000])
def test_max_bytes_is_kept_and_used(photo, limit):
    assert 0.93 * limit <= len(codec.encode(photo, max_bytes=limit)) <= limit


def test_max_bytes_is_met_for_every_kind_of_image(photo, page):
    for image in page, noise((90, 70), np.uint16), noise((90, 70, 3)):
        exact = codec.encode(image, lossless=True)
        assert codec.encode(image, max_bytes=len(exact)) == exact
        assert len(codec.encode(image, max_bytes=len(exact) // 3)) <= len(exact) // 3
    with pytest.raises(ValueError, match=r"max_bytes=20 is impossible.*at least \d+ bytes"):
        codec.encode(photo, max_bytes=20)


@pytest.mark.parametrize("quality", [10, 50, 75, 90])
@pytest.mark.parametrize("tune", ["psnr", "ssim"])
@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_quality_is_on_the_scale_of_jpeg_in_fewer_bytes(photo, quality, tune, channels):
    image = photo[..., channels]
    ours, theirs = codec.encode(image, quality, tune=tune), to_jpeg(image, quality)
    assert abs(psnr(image, codec.decode(ours)) - psnr(image, from_jpeg(theirs))) < 1.6
    assert len(ours) < 0.9 * len(theirs)


def test_each_tune_wins_on_its_own_measure(photo):
    by_psnr, by_ssim = (round_trip(photo, max_bytes=6000, tune=tune) for tune in ("psnr", "ssim"))
    assert psnr(photo, by_psnr) > psnr(photo, by_ssim)
    assert ssim(photo, by_ssim) > ssim(photo, by_psnr)


def test_more_effort_gives_smaller_files(photo):
    sizes = [len(codec.encode(photo, psnr=32, effort=effort)) for effort in (1, 3, 5, 9)]
    assert sizes == sorted(sizes, reverse=True)


def test_colors_do_not_shift(photo):
    assert np.abs(np.mean(round_trip(photo) - photo.astype(float), axis=(0, 1))).max() < 0.3


def test_black_and_white_and_16_bits_are_exact_by_default(page):
    for image in page, page * np.uint8(255), noise((50, 60, 3), np.uint16):
        np.testing.assert_array_equal(round_trip(image, quality=20), image)
    np.testing.assert_array_equal(round_trip(Image.fromarray(page)), page, strict=True)


def test_masks_and_labels_are_exact_by_default(photo):
    regions = slic(photo, 200).astype(np.uint8)
    shades = photo[..., 1] // 22
    for labels in shades > 5, shades // 6, shades, regions, noise((256, 3))[regions], shades[:1]:
        np.testing.assert_array_equal(round_trip(labels, quality=20), labels)


def test_dim_smooth_tiny_and_narrow_photos_follow_quality(photo):
    enlarged = np.asarray(Image.fromarray(photo[60:92, 90:122, 1]).resize((900, 900)))
    for image in photo[..., 1] // 2, enlarged, photo[::8, ::8], photo.reshape(-1, 1, 3):
        assert len(codec.encode(image)) < 0.6 * len(codec.encode(image, lossless=True))


def test_a_photo_takes_even_a_small_saving(photo):
    gray = photo[..., 1]
    assert 0.75 < len(codec.encode(gray, 97)) / len(codec.encode(gray, lossless=True)) < 1


def test_loss_saves_a_quarter_of_a_drawing_or_is_not_taken(photo):
    """Ever more of a page of soft print, which is several tiles, is covered by a photo."""
    drawing = Image.new("RGB", (1200, 300), "white")
    for line in range(2):
        ImageDraw.Draw(drawing).text((5, 16 * line), "winner takes all " * 15, (0, 9 * line, 99))
    outcomes = set()
    for side in 0, 24, 128, 256:
        page = np.array(drawing)
        page[:side, :side] = photo[:side, :side]
        data = codec.encode(page, effort=1)
        outcomes.add(is_exact := np.array_equal(codec.decode(data), page))
        assert is_exact or len(data) < 0.75 * len(codec.encode(page, lossless=True))
    assert outcomes == {True, False}


@pytest.mark.parametrize("dither", [Image.Dither.NONE, Image.Dither.FLOYDSTEINBERG])
@pytest.mark.parametrize(("mode", "colors"), [("RGB", 256), ("RGB", 16), ("L", 8), ("RGBA", 256)])
def test_a_palette_image_is_smaller_than_its_png(photo, dither, mode, colors):
    image = Image.fromarray(np.dstack([photo, photo[::-1, :, 0]])).convert(mode)
    picture = image.quantize(colors)
    if mode != "RGBA":
        picture = image.convert("RGB").quantize(palette=picture, dither=dither)
    picture.save(png := io.BytesIO(), "PNG", optimize=True)
    data = codec.encode(pixels := np.asarray(picture.convert(mode)), lossless=True)
    np.testing.assert_array_equal(codec.decode(data), pixels)
    assert len(data) < png.tell()


def test_a_drawing_is_exact_when_that_is_smaller():
    drawing = Image.new("RGB", (400, 200), "white")
    for line in range(12):
        ImageDraw.Draw(drawing).text((5, 16 * line), "winner takes all " * 5, "navy")
    data = codec.encode(drawing)
    np.testing.assert_array_equal(codec.decode(data), drawing)
    assert len(data) < len(to_jpeg(np.asarray(drawing), 5))


def test_a_photo_on_a_plain_page_stays_lossy(photo):
    page = np.full((256, 256, 3), 255, np.uint8)
    page[:64, :64] = photo[64:128, 64:128]
    assert len(codec.encode(page)) < len(codec.encode(page, lossless=True)) / 3


def test_coarse_black_and_white_takes_each_square_s_majority():
    image = noise((48, 64, 3)) > 127
    decoded = round_trip(image, quality=20, lossless=False)  # squares of 4×4
    majority = image.reshape(12, 4, 16, 4, 3).sum(axis=(1, 3)) > 8
    np.testing.assert_array_equal(decoded, majority.repeat(4, axis=0).repeat(4, axis=1))


def test_seams_are_no_stronger_than_the_lines_beside_them():
    y, x = np.mgrid[:320, :1100]
    sky = (120 + 50 * np.sin(x / 90 + y / 70) + noise(x.shape) / 50).astype(np.uint8)
    decoded = round_trip(sky, quality=10).astype(float)
    for axis in 0, 1:
        steps = np.abs(np.diff(decoded, axis=axis)).mean(axis=1 - axis)
        assert steps.max() < 2 * np.median(steps)


@pytest.mark.parametrize("shape", [(1, 1), (1, 20_000), (20_000, 1), (3, 9_000, 3), (9_000, 2, 4)])
def test_thin_images(shape):
    image = (np.cumsum(noise(shape) - 127.5).reshape(shape) / 30 % 200).astype(np.uint8)
    assert psnr(image, round_trip(image, tune="psnr")) > 30


def test_memory_layout_and_byte_order_do_not_matter(wide_photo):
    deep = noise((70, 90, 3), np.uint16)
    for image in wide_photo, wide_photo[..., 0], deep, deep > 9999:
        expected = codec.encode(image.copy(), effort=1)
        swapped = image.astype(image.dtype.newbyteorder())
        spread = np.repeat(image, 2, axis=1)[:, ::2]
        for other in np.asfortranarray(image), image[::-1].copy()[::-1], spread, swapped:
            assert codec.encode(other, effort=1) == expected


def test_threads_do_not_change_bytes_or_pixels(wide_photo):
    for options in {"effort": 1}, {"method": "blocks"}:
        one, four = (codec.encode(wide_photo, n_jobs=n, **options) for n in (1, 4))
        assert one == four
        np.testing.assert_array_equal(codec.decode(one, n_jobs=1), codec.decode(one, n_jobs=4))


def test_a_region_equals_that_part_of_the_whole(wide_photo):
    data = codec.encode(np.dstack([wide_photo, wide_photo[..., 0]]), 20, effort=1)
    whole = codec.decode(data)
    for top, left in zip(range(148, 172, 3), range(564, 588, 3), strict=True):
        for region in (top, left, 1, 1), (top, left, 50, 70), (top - 9, left - 30, 9, 30):
            y, x, height, width = region
            np.testing.assert_array_equal(
                codec.decode(data, region), whole[y : y + height, x : x + width]
            )


def test_a_region_reads_only_its_tiles(wide_photo):
    data = bytearray(codec.encode(wide_photo, effort=1))
    corner = codec.decode(data)[:40, :40]
    data[-20] ^= 1
    np.testing.assert_array_equal(codec.decode(data, (0, 0, 40, 40)), corner)
    with pytest.raises(ValueError, match="checksum"):
        codec.decode(data)


def test_memory_maps_go_in_and_out(wide_photo, tmp_path):
    np.save(tmp_path / "in.npy", wide_photo)
    data = codec.encode(np.load(tmp_path / "in.npy", mmap_mode="r"), effort=1)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.uint8, wide_photo.shape)
    assert codec.decode(data, out=out) is out
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), round_trip(wide_photo, effort=1))


def test_info_gives_the_header(photo):
    data = codec.encode(photo, effort=1, metadata={"note": b"\0\1"})
    assert codec.info(data) == (photo.shape, np.uint8, {"note": b"\0\1"})


def test_eight_units_take_at_most_three_bits_a_block(page):
    for image in page, noise((128, 128)) > 127:
        data = codec.encode(image, method="blocks", block=4, units=8)
        assert len(data) <= 3 * -(-image.shape[0] // 4) * image.shape[1] / 4 / 8 + 16 + 40
        squares = codec.decode(data)[:128, :128].reshape(32, 4, 32, 4).swapaxes(1, 2)
        assert len(np.unique(squares.reshape(-1, 16), axis=0)) <= 8
    assert np.mean(round_trip(page, method="blocks") != page) < 0.6 * np.mean(~page)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_blocks_learns_an_image_made_of_few_blocks(channels):
    tiles = noise((6, 5, 5, *channels))
    tiles[0] = 0
    image = np.concatenate(np.concatenate(tiles[noise((20, 30)) % 6], axis=1), axis=1)
    np.testing.assert_array_equal(round_trip(image, method="blocks", block=5, units=6), image)


def test_more_units_give_a_closer_picture(photo):
    scores = [psnr(photo, round_trip(photo, method="blocks", units=n)) for n in (1, 8, 64, 512)]
    assert scores == sorted(scores)
    assert scores[-1] > 27


@quick
@given(images, st.integers(1, 256))
def test_palettes_fit_any_image(image, n_colors):
    indices, palette = codec.palette(image, n_colors)
    assert (palette[indices].shape, palette.dtype) == (image.shape, image.dtype)
    assert len(palette) <= n_colors
    if len(np.unique(image.reshape(indices.size, -1), axis=0)) <= n_colors:
        np.testing.assert_array_equal(palette[indices], image)


def test_a_palette_beats_median_cut_and_gives_each_pixel_its_nearest_color(photo):
    indices, palette = codec.palette(photo, n_colors=16)
    median_cut = Image.fromarray(photo).quantize(16, dither=Image.Dither.NONE).convert("RGB")
    assert psnr(photo, palette[indices]) > psnr(photo, np.asarray(median_cut)) + 1
    distances = np.square(photo[:, :, np.newaxis] - palette.astype(int)).sum(axis=3)
    np.testing.assert_array_equal(indices, distances.argmin(axis=2))
    np.testing.assert_array_equal(codec.palette(photo, 16, n_jobs=1)[1], palette)


@pytest.mark.parametrize("n_colors", [2, 16, 256])
@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_a_palette_keeps_clear_pixels_clear_and_opaque_ones_opaque(photo, n_colors, channels):
    disc = np.clip(600 - 6 * np.hypot(*np.indices(photo.shape[:2]) - 128), 0, 255)
    veil = np.full(disc.shape, 230)
    veil[7, 7:9] = 0, 255
    for alpha in disc.astype(np.uint8), veil.astype(np.uint8):
        indices, palette = codec.palette(np.dstack([photo[..., channels], alpha]), n_colors)
        assert len(palette) <= n_colors
        assert list(palette[np.unique(indices[alpha == 0]), -1]) == [0]
        assert (palette[indices[alpha == 255], -1] == 255).all()


def test_ssim_agrees_with_scikit_image(photo):
    a, b = photo[..., 1], from_jpeg(to_jpeg(photo[..., 1], 20))
    assert ssim(a, b) == pytest.approx(structural_similarity(a, b, data_range=255))
