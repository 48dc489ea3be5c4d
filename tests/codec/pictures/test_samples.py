"""A file's own numbers come back, or the file is refused by name."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from kohonen_rs import codec
from kohonen_rs.codec.measure import psnr
from kohonen_rs.codec.pictures import read_picture


@pytest.mark.parametrize("channels", [0, np.s_[:2], np.s_[:3], np.s_[:]])
def test_16_bits_survive(kohonen, deep, channels):
    pixels = np.ascontiguousarray(deep[..., channels])
    Path("in.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_array_equal(imagecodecs.imread(kohonen.there_and_back("in.png")), pixels)
    assert_array_equal(imagecodecs.imread(kohonen.there_and_back("in.png", "out.tif")), pixels)
    assert_array_equal(np.load(kohonen.there_and_back("out.tif", "out.npy")), pixels, strict=True)
    assert kohonen.notes == ""
    assert "16 bits" in kohonen.refusal("decompress x.koh -o out.jpg")


@pytest.mark.parametrize("white", [1, 100, 255, 1023, 65535])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_netpbm_keeps_its_counts_and_its_white(kohonen, deep, kind, white):
    counts = (deep[..., :3] if kind % 3 == 0 else deep[..., 0]).astype(int) % (white + 1)
    binary = counts.astype(">u2" if white > 255 else "u1").tobytes()
    body = binary if kind > 3 else " ".join(map(str, counts.flat)).encode()
    Path("in.pnm").write_bytes(f"P{kind}\n# 3 4\n14 9\n{white}\n".encode() + body)
    written = Path(kohonen.there_and_back("in.pnm", "out.pnm")).read_bytes()
    assert_array_equal(codec.decode("x.koh"), counts)
    assert written.endswith(f"14 9\n{white}\n".encode() + binary)
    assert_array_equal(codec.decode(codec.encode(Image.open("in.pnm"), lossless=True)), counts)


@pytest.mark.parametrize("form", ["jp2", "j2k"])
@pytest.mark.parametrize(
    ("channels", "dtype", "bits"),
    [(0, "u2", 12), (0, "i2", 16), (0, "u1", 4), (np.s_[:3], "u2", 10), (np.s_[:2], "u2", 16)],
)
def test_jpeg_2000_keeps_its_counts(kohonen, deep, form, channels, dtype, bits):
    counts = (deep[..., channels] >> (16 - bits)).astype(dtype)
    data = imagecodecs.jpeg2k_encode(counts, codecformat=form, bitspersample=bits, reversible=True)
    Path(f"in.{form}").write_bytes(data)
    written = tifffile.imread(kohonen.there_and_back(f"in.{form}", "out.tif"))
    assert_array_equal(written, counts, strict=True)


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize(
    ("bands", "dtype"), [(2, "u1"), (4, "u2"), (3, "i2"), (4, "f4"), (7, "u2"), (40, "f4")]
)
def test_bands_are_neither_colors_nor_alpha(kohonen, bands, dtype, planes):
    cube = np.random.default_rng(0).normal(0, 3000, (9, 14, bands)).astype("i2").astype(dtype)
    stored = cube if planes == "contig" else np.moveaxis(cube, 2, 0)
    extras = [0] * (bands - 1)
    tifffile.imwrite("in.tif", stored, photometric=1, planarconfig=planes, extrasamples=extras)
    with tifffile.TiffFile(kohonen.there_and_back("in.tif", "out.tif")) as file:
        assert_array_equal(file.asarray(), cube, strict=True)
        assert (file.pages[0].photometric, list(file.pages[0].extrasamples)) == (1, extras)
    assert not codec.info("x.koh").alpha
    assert "use .tif or .npy" in kohonen.refusal("decompress x.koh -o out.png")
    np.save("in.npy", np.asfortranarray(cube.astype(cube.dtype.newbyteorder())))
    assert_array_equal(np.load(kohonen.there_and_back("in.npy", "out.npy")), cube, strict=True)


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("i1", -3, "int16"),
        ("i4", 60_000, "uint16"),
        ("f2", np.nan, "float32"),
        ("f8", 0.5, "float32"),
    ],
)
def test_other_types_are_stored_where_every_value_fits(kohonen, dtype, value, stored):
    tifffile.imwrite("in.tif", samples := np.full((5, 6), value, dtype))
    assert_array_equal(np.load(kohonen.there_and_back("in.tif", "out.npy")), samples)
    assert f"stored as {stored}" in kohonen.notes


@pytest.mark.parametrize("target", ["out.png", "out.tif"])
@pytest.mark.parametrize("source", ["in.png", "in.tif", "in.bmp"])
def test_a_label_image_gets_its_indices_back(kohonen, deep, source, target):
    labels = Image.fromarray(np.array([0, 3, 7, 255], np.uint8)[deep[..., 0] % 4])
    labels.putpalette(np.random.default_rng(0).bytes(768))
    labels.save(source)
    written = Image.open(kohonen.there_and_back(source, target))
    assert_array_equal(written, labels)
    assert_array_equal(written.convert("RGB"), labels.convert("RGB"))
    assert_array_equal(codec.decode("x.koh"), labels.convert("RGB"))


def test_an_array_that_tifffile_wrote_row_by_row_is_one_picture(kohonen, deep):
    tifffile.imwrite("in.tif", cube := np.dstack([deep, deep[..., :3]]))
    assert_array_equal(tifffile.imread(kohonen.there_and_back("in.tif", "out.tif")), cube)


def test_16_bit_indices_keep_their_color_map(kohonen, deep):
    colors = np.arange(3 << 16).astype(np.uint16).reshape(3, -1)
    tifffile.imwrite("in.tif", deep[..., 0], colormap=colors)
    with tifffile.TiffFile(kohonen.there_and_back("in.tif", "out.tif")) as file:
        assert_array_equal(file.asarray(), deep[..., 0])
        assert_array_equal(file.pages[0].colormap, colors)


@pytest.mark.parametrize("turn", [1, 3, 6])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_indices_that_share_a_color_come_back_with_the_whole_palette(kohonen, deep, name, turn):
    indices, palette = (deep[..., 0] % 5).astype(np.uint8), [0, 0, 0, 9, 9, 9] * 3 + [1, 2, 3]
    labels, exif = Image.fromarray(indices), Image.Exif()
    labels.putpalette(palette)
    exif[274] = turn
    labels.save(name, exif=exif)
    written = Image.open(kohonen.there_and_back(name, f"out-{name}"))
    assert_array_equal(written, np.rot90(indices, {1: 0, 3: 2, 6: -1}[turn]))
    assert written.getpalette()[: len(palette)] == palette
    assert not kohonen.notes


@pytest.mark.parametrize(("factor", "is_cut"), [(1, False), (256, False), (257, False), (0, True)])
def test_each_way_to_fill_a_tiff_color_map(kohonen, deep, factor, is_cut):
    indices, colors = deep[..., 0].astype(np.uint8), np.arange(768).reshape(3, -1) // 3
    stored = colors * factor if factor else colors * 256 + 7
    tifffile.imwrite("in.tif", indices, colormap=stored.astype(np.uint16))
    assert_array_equal(Image.open(kohonen.there_and_back("in.tif")), indices)
    assert_array_equal(codec.decode("x.koh"), colors.T[indices])
    assert ("lower 8 bits" in kohonen.notes) == is_cut


def test_loss_names_the_palette_and_does_not_store_it(kohonen, small):
    small.quantize(200).save("in.png")
    assert "--lossless keeps" in kohonen("compress in.png -o x.koh --lossy").stderr
    assert not codec.info("x.koh").metadata


@pytest.mark.parametrize(("mode", "name"), [("P", "in.gif"), ("L", "in.png"), ("RGB", "in.png")])
def test_a_transparent_color_becomes_alpha(kohonen, small, mode, name):
    image = small.convert(mode)
    image.save(name, transparency=image.getpixel((0, 0)))
    written = Image.open(kohonen.there_and_back(name)).convert("RGBA")
    assert_array_equal(written, Image.open(name).convert("RGBA"))
    assert written.getpixel((0, 0))[3] == 0
    assert "alpha" in kohonen.refusal("decompress x.koh -o out.bmp")


@pytest.mark.parametrize("compression", ["raw", "group4", "packbits"])
@pytest.mark.parametrize("target", ["out.png", "out.tif", "out.pbm", "out.bmp"])
def test_black_and_white_stays_so(kohonen, page, compression, target):
    Image.fromarray(page[:30, :45]).save("in.tif", compression=compression)
    written = np.asarray(Image.open(kohonen.there_and_back("in.tif", target)))
    assert_array_equal(written, page[:30, :45], strict=True)


def test_a_16_bit_tiff_means_what_its_tags_say(deep):
    tifffile.imwrite("white.tif", deep[..., 0], photometric="miniswhite")
    assert_array_equal(read_picture("white.tif").pixels, ~deep[..., 0])
    planes = np.moveaxis(deep[..., :2], 2, 0)
    tifffile.imwrite("planes.tif", planes, planarconfig="separate", extrasamples=["unassalpha"])
    assert_array_equal(read_picture("planes.tif").pixels, deep[..., :2])
    dimmed = np.array([[[0, 100, 13107, 13107], [0, 0, 0, 0]]], np.uint16)
    tifffile.imwrite("dimmed.tif", dimmed, photometric="rgb", extrasamples=["assocalpha"])
    assert read_picture("dimmed.tif").pixels.tolist() == [[[0, 500, 65535, 13107], [0, 0, 0, 0]]]
    assert all(read_picture(name).left_out for name in ("white.tif", "dimmed.tif"))


@pytest.mark.parametrize("place", ["after", "before", "below"])
def test_a_thumbnail_is_not_a_second_page(kohonen, small, place):
    pixels = np.asarray(small)
    pages = [(pixels, {"subifds": int(place == "below")}), (pixels[::4, ::4], {"subfiletype": 1})]
    with tifffile.TiffWriter("in.tif") as file:
        for data, options in reversed(pages) if place == "before" else pages:
            file.write(data, metadata=None, **options)
    written = Image.open(kohonen.there_and_back("in.tif"))
    assert_array_equal(written, pixels)
    assert "dpi" not in written.info
    assert "smaller copies" in kohonen.notes
    assert_array_equal(codec.decode(codec.encode(Image.open("in.tif"), lossless=True)), pixels)


@pytest.mark.parametrize(("mode", "name"), [("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("LAB", "a.tif")])
def test_other_colors_become_rgb_and_are_named(kohonen, small, mode, name):
    small.convert(mode).save(name, **({"quality": 98} if name == "a.jpg" else {}))
    written = Image.open(kohonen.there_and_back(name))
    assert psnr(np.asarray(small), np.asarray(written)) > 38
    assert "icc_profile" not in written.info
    assert f"the {mode} samples" in kohonen.notes


def test_what_the_format_cannot_hold_is_refused_by_name(kohonen, small, deep):
    stack = np.moveaxis(deep, 2, 0)
    small.save("moving.gif", save_all=True, append_images=[small.rotate(90)])
    small.save("moving.png", save_all=True, append_images=[small.rotate(90)])
    small.save("deep.sgi", bpc=2)
    Path("deep.avif").write_bytes(imagecodecs.avif_encode(deep >> 6, bitspersample=10, speed=10))
    Path("twice.pgm").write_bytes(b"P5 1 1 255 a" * 2)
    Path("short.pgm").write_bytes(b"P5 2 2 999 abc")
    Path("text.png").write_text("not a picture")
    tifffile.imwrite("fine.tif", deep[..., 0] / 7)
    tifffile.imwrite("wide.tif", deep[..., 0] * np.uint32(7))
    tifffile.imwrite("ink.tif", deep, photometric="separated")
    tifffile.imwrite("pages.tif", stack, photometric="minisblack")
    tifffile.imwrite("imagej.tif", stack, imagej=True, truncate=True)
    tifffile.imwrite("shaped.tif", stack, photometric="minisblack", truncate=True)
    Path("deep.jpg").write_bytes(imagecodecs.jpeg8_encode(deep[..., 0] >> 4, bitspersample=12))
    tifffile.imwrite("gaps.tif", deep[..., 0], rowsperstrip=3, compression="zlib", metadata=None)
    with tifffile.TiffFile("gaps.tif", mode="r+b") as file:
        file.pages[0].tags["ImageLength"].overwrite(20)
    np.save("line.npy", deep[0, 0])
    causes = {
        "animation": ["moving.gif", "moving.png"],
        "over 8 bits": ["deep.sgi", "deep.avif", "deep.jpg"],
        "missing": ["gaps.tif"],
        "several": ["twice.pgm", "pages.tif", "imagej.tif", "shaped.tif"],
        "cut short": ["short.pgm"],
        "not an image": ["text.png"],
        "float64": ["fine.tif"],
        "uint32": ["wide.tif"],
        "SEPARATED": ["ink.tif"],
        "shape": ["line.npy"],
    }
    for cause, names in causes.items():
        for name in names:
            assert cause in kohonen.refusal(f"compress {name} -o x.koh")
    assert len(list(Path().iterdir())) == sum(map(len, causes.values()))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "GIF", "WEBP", "PPM", "JPEG2000", "KOH"])
def test_damaged_files_give_a_picture_or_name_the_file(small, kind):
    small.resize((12, 8)).save(buffer := io.BytesIO(), kind)
    data, path, refusals = buffer.getvalue(), Path("damaged"), []
    for at in range(0, len(data), 1 + len(data) // 30):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]:
            path.write_bytes(damaged)
            try:
                assert read_picture(path, max_pixels=10_000).pixels.size
            except ValueError as error:
                refusals.append(str(error))
    assert len(refusals) > 15
    assert all(refusal.startswith("cannot read damaged: ") for refusal in refusals)


@pytest.mark.parametrize("target", ["out.webp", "out.jpg"])
def test_a_format_that_is_too_small_is_refused(kohonen, target):
    Path("x.koh").write_bytes(codec.encode(np.zeros((1, 70_000), np.uint8)))
    assert "pixels a side" in kohonen.refusal(f"decompress x.koh -o {target}")


def test_a_pbm_file_of_several_pages_is_refused(kohonen, page):
    Image.fromarray(page[:30, :45]).save("in.pbm")
    assert_array_equal(np.load(kohonen.there_and_back("in.pbm", "out.npy")), page[:30, :45])
    Path("two.pbm").write_bytes(2 * Path("in.pbm").read_bytes())
    assert "several pictures" in kohonen.refusal("compress two.pbm -o x.koh")
