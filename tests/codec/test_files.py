"""Ordinary image files, through Pillow and the command line."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from click.testing import CliRunner
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from kohonen_rs import codec
from kohonen_rs.cli import main
from kohonen_rs.cli.demo import compress_photo
from kohonen_rs.codec.comparison import compare
from kohonen_rs.codec.measure import psnr
from kohonen_rs.codec.pictures import read_picture

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
DEEP = np.random.default_rng(0).integers(0, 65536, (9, 14, 4)).astype(np.uint16)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small(photo):
    return Image.fromarray(photo[60:100, 90:150])


def kohonen(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def there_and_back(source, target="out.png"):
    assert kohonen(f"compress {source} -o x.koh --lossless").exit_code == 0
    assert kohonen(f"decompress x.koh -o {target}").exit_code == 0
    return target


def refusal(line):
    result = kohonen(line)
    assert result.exit_code == 1
    return result.output


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "I;16"])
def test_pillow_saves_and_opens(small, mode):
    image = small.convert("L").convert(mode) if mode == "I;16" else small.convert(mode)
    image.save("x.koh", lossless=True)
    with Image.open("x.koh") as opened:
        assert (opened.format, opened.mode, opened.size) == ("KOH", mode, image.size)
        assert opened.tobytes() == image.tobytes()


def test_pillow_keeps_orientation_and_profile(small):
    small.save("in.jpg", exif=turned(6), icc_profile=PROFILE)
    Image.open("in.jpg").save("x.koh", quality=90)
    with Image.open("x.koh") as opened:
        assert (opened.getexif()[0x0112], opened.info["icc_profile"]) == (6, PROFILE)
        assert ImageOps.exif_transpose(opened).size == small.size[::-1]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("source", ["in.png", "in.tif"])
def test_decompress_writes_the_picture_upright(small, orientation, source):
    small.save(source, exif=turned(orientation))
    written = Image.open(there_and_back(source))
    np.testing.assert_array_equal(written, ImageOps.exif_transpose(Image.open(source)))
    assert written.getexif().get(0x0112, 1) == 1


@pytest.mark.parametrize("target", ["out.png", "out.TIF", "out.webp", "out.jpg"])
def test_the_profile_survives(small, target):
    small.save("in.png", icc_profile=PROFILE)
    assert Image.open(there_and_back("in.png", target)).info["icc_profile"] == PROFILE


def test_gamma_and_resolution_survive(small):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (35_000).to_bytes(4, "big"))
    small.save("in.png", pnginfo=chunks, dpi=(204, 98))
    assert Image.open(there_and_back("in.png")).info == Image.open("in.png").info


@pytest.mark.parametrize("channels", [0, np.s_[:2], np.s_[:3], np.s_[:]])
def test_16_bits_survive(channels, tmp_path):
    pixels = np.ascontiguousarray(DEEP[..., channels])
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(pixels))
    np.testing.assert_array_equal(imagecodecs.imread(there_and_back("in.png")), pixels)
    np.testing.assert_array_equal(imagecodecs.imread(there_and_back("in.png", "out.tif")), pixels)
    np.testing.assert_array_equal(
        np.load(there_and_back("out.tif", "out.npy")), pixels, strict=True
    )
    assert "16 bits" in refusal("decompress x.koh -o out.jpg")


@pytest.mark.parametrize("samples", [DEEP, (DEEP >> 8).astype(np.uint8)], ids=["16", "8"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("storage", [{}, {"byteorder": ">", "compression": "zlib"}])
def test_a_tiff_on_its_side_is_read_upright_with_its_metadata(samples, channels, storage):
    pixels = samples[..., :channels].squeeze()
    tifffile.imwrite(
        "in.tif",
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        extrasamples=["unassalpha"] * (1 - channels % 2),
        resolution=(300, 300),
        iccprofile=PROFILE,
        extratags=[(0x0112, "H", 1, 6)],
        **storage,
    )
    picture = read_picture("in.tif")
    np.testing.assert_array_equal(picture.pixels, np.rot90(pixels, -1), strict=True)
    assert picture.metadata == {"icc_profile": PROFILE, "dpi": b"300.0 300.0"}


def test_a_16_bit_tiff_means_what_its_tags_say():
    tifffile.imwrite("white.tif", DEEP[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(read_picture("white.tif").pixels, ~DEEP[..., 0])
    planes = np.moveaxis(DEEP[..., :2], 2, 0)
    tifffile.imwrite("planes.tif", planes, planarconfig="separate", extrasamples=["unassalpha"])
    np.testing.assert_array_equal(read_picture("planes.tif").pixels, DEEP[..., :2])
    dimmed = np.array([[[0, 100, 13107, 13107], [0, 0, 0, 0]]], np.uint16)
    tifffile.imwrite("dimmed.tif", dimmed, photometric="rgb", extrasamples=["assocalpha"])
    assert read_picture("dimmed.tif").pixels.tolist() == [[[0, 500, 65535, 13107], [0, 0, 0, 0]]]


def test_16_bit_color_survives_pillow_unless_it_was_edited(tmp_path):
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(DEEP))
    image = Image.open("in.png")
    image.save("x.koh")
    np.testing.assert_array_equal(codec.decode((tmp_path / "x.koh").read_bytes()), DEEP)
    with pytest.warns(UserWarning, match="16 bits"):
        np.testing.assert_array_equal(Image.open("x.koh"), DEEP >> 8)
    image.putpixel((0, 0), (1, 2, 3, 4))
    np.testing.assert_array_equal(codec.decode(codec.encode(image, lossless=True)), image)


@pytest.mark.parametrize(("mode", "name"), [("P", "in.gif"), ("L", "in.png"), ("RGB", "in.png")])
def test_a_transparent_color_becomes_alpha(small, mode, name):
    image = small.convert(mode)
    image.save(name, transparency=image.getpixel((0, 0)))
    written = Image.open(there_and_back(name)).convert("RGBA")
    np.testing.assert_array_equal(written, Image.open(name).convert("RGBA"))
    assert written.getpixel((0, 0))[3] == 0
    assert "alpha" in refusal("decompress x.koh -o out.bmp")


@pytest.mark.parametrize("target", ["out.png", "out.tif", "out.jpg"])
def test_senseless_metadata_does_not_keep_a_picture_from_being_written(small, tmp_path, target):
    for dpi in b"x", b"1", b"nan -5":
        data = codec.encode(small, metadata={"dpi": dpi, "exif": b"junk", "gamma": b""})
        (tmp_path / "x.koh").write_bytes(data)
        assert kohonen(f"decompress x.koh -o {target}").exit_code == 0
        assert Image.open(target).size == small.size


def test_cmyk_is_converted(small):
    small.convert("CMYK").save("in.jpg", quality=98)
    assert psnr(np.asarray(small), np.asarray(Image.open(there_and_back("in.jpg")))) > 38


def test_lab_is_converted_and_loses_its_profile(small):
    small.convert("LAB").save("in.tif")
    picture = read_picture("in.tif")
    assert psnr(np.asarray(small), picture.pixels) > 38
    assert "icc_profile" not in picture.metadata


def test_what_the_format_cannot_hold_is_refused_by_name(small, tmp_path):
    small.convert("F").save("float.tif")
    imagecodecs.imwrite("floats.tif", np.ones((5, 5, 3), np.float32), photometric="rgb")
    small.save("moving.gif", save_all=True, append_images=[small.rotate(90)])
    (tmp_path / "deep.ppm").write_bytes(b"P6 1 1 65535 abcdef")
    (tmp_path / "text.png").write_text("not a picture")
    tifffile.imwrite("signed.tif", np.full((5, 5), -3, np.int8))
    tifffile.imwrite("infrared.tif", DEEP.astype(np.uint8), photometric="rgb", extrasamples=[0])
    tifffile.imwrite("ink.tif", DEEP, photometric="separated")
    imagecodecs.imwrite("deep.jp2", DEEP[..., :2].copy())
    causes = {
        "signed.tif": "signed",
        "infrared.tif": "4 channels",
        "ink.tif": "SEPARATED",
        "deep.jp2": "over 8 bits",
        "float.tif": "floating point",
        "floats.tif": "floating point",
        "moving.gif": "animation",
        "deep.ppm": "over 8 bits",
        "text.png": "not an image",
    }
    for name, cause in causes.items():
        assert cause in refusal(f"compress {name} -o x.koh")
    assert {path.name for path in tmp_path.iterdir()} == causes.keys()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "GIF", "WEBP", "BMP", "KOH"])
def test_damaged_files_give_a_picture_or_name_the_file(small, kind, tmp_path):
    small.resize((12, 8)).save(buffer := io.BytesIO(), kind)
    data, path = buffer.getvalue(), tmp_path / "damaged"
    for at in range(0, len(data), 1 + len(data) // 40):
        for damaged in data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]:
            path.write_bytes(damaged)
            try:
                outcome = read_picture(path).pixels.dtype
            except ValueError as error:
                outcome = str(error)
            assert (
                outcome in (np.uint8, bool)
                if not isinstance(outcome, str)
                else str(path) in outcome
            )


@pytest.mark.parametrize("target", ["out.webp", "out.jpg"])
def test_a_format_that_is_too_small_is_refused(target, tmp_path):
    (tmp_path / "x.koh").write_bytes(codec.encode(np.zeros((1, 70_000), np.uint8)))
    assert "pixels a side" in refusal(f"decompress x.koh -o {target}")


def test_no_command_overwrites_its_input(small):
    small.save("in.png")
    small.save("koh.png", "KOH")
    for command, name in ("compress", "in.png"), ("compare", "in.png"), ("decompress", "koh.png"):
        assert "overwrite" in refusal(f"{command} {name} -o ./{name}")


def test_both_commands_have_a_pixel_limit(small):
    limit = Image.MAX_IMAGE_PIXELS
    small.save("in.png")
    small.save("in.koh")
    assert "--max-pixels" in refusal("compress in.png -o x.koh --max-pixels 2399")
    tifffile.imwrite("in.tif", DEEP[..., :2], extrasamples=["unassalpha"])
    assert "--max-pixels" in refusal("compress in.tif -o x.koh --max-pixels 100")
    assert "limit of 2399" in refusal("decompress in.koh -o x.png --max-pixels 2399")
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--quality 30 --tune psnr --effort 2", {"quality": 30, "tune": "psnr", "effort": 2}),
        ("--psnr 35", {"psnr": 35}),
        ("--max-bytes 500", {"max_bytes": 500}),
        ("--method blocks --block 3 --units 5", {"method": "blocks", "block": 3, "units": 5}),
    ],
)
def test_compress_passes_its_options_on(small, tmp_path, line, options):
    small.save("in.png")
    assert kohonen(f"compress in.png -o x.koh {line}").exit_code == 0
    assert (tmp_path / "x.koh").read_bytes() == codec.encode(small, **options)


def test_jpeg_is_compared_at_no_fewer_bytes(photo):
    result = compare(photo, quality=40, effort=2)
    assert result.ours.point.size <= result.jpeg.point.size < 1.05 * result.ours.point.size
    assert result.ours.point.psnr > result.jpeg.point.psnr


def test_compare_and_the_demo_draw_figures(page, tmp_path):
    Image.fromarray(page).save("in.png")
    assert "JPEG" in kohonen("compare in.png -o figure.png --method blocks").output
    assert "SSIM" in compress_photo(tmp_path)
    for name in "figure.png", "codec.png":
        assert np.asarray(Image.open(name).convert("L")).std() > 20


@pytest.mark.parametrize("orientation", [0, 9])
def test_an_orientation_that_means_nothing_leaves_a_tiff_as_it_is(orientation, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., 0], extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(read_picture(tmp_path / "a.tif").pixels, DEEP[..., 0])
