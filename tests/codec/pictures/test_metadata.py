"""What gives the samples their meaning is kept, and anything else that is dropped is named."""

import io
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from kohonen_rs import codec
from kohonen_rs.codec.pictures import read_picture, tags
from kohonen_rs.codec.pictures.metadata import DESCRIPTIONS

RICH_FORMATS = ["png", "tif", "webp", "jpg"]
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/">Žluťoučký</x:xmpmeta>'.encode()
PLACE = {1: "N", 2: (50.0, 5.0, 1.0)}


def exif_of(entries):
    exif = Image.Exif()
    exif.update(entries)
    return exif.tobytes()


def write_geotiff(pixels, raster_type=1, **options):
    geo = {
        33550: ("d", (10.0, 20.0, 0.0)),
        33922: ("d", (0.0, 0.0, 0.0, 5e5, 4e6, 0.0)),
        34735: ("H", (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)),
        42113: ("s", "-5"),
    }
    extras = [(code, kind, len(value), value) for code, (kind, value) in geo.items()]
    tifffile.imwrite("in.tif", pixels, extratags=extras, **options)
    return {code: value for code, (_, value) in geo.items()}


def tags_of(path, codes):
    with tifffile.TiffFile(path) as file:
        return {code: file.pages[0].tags.valueof(code) for code in codes}


@pytest.mark.parametrize("target", RICH_FORMATS)
@pytest.mark.parametrize("source", RICH_FORMATS)
def test_profile_exif_and_xmp_go_between_formats(kohonen, small, profile, source, target):
    exif = exif_of({Tag.Make: "Maker", IFD.GPSInfo: PLACE, IFD.Exif: {Tag.LensModel: "Lens"}})
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP.decode())
    extra = {"png": {"pnginfo": text}, "tif": {"tiffinfo": {700: XMP}}}.get(source, {})
    if source == "tif":
        extra["tiffinfo"] |= {
            Tag.Make: "Maker",
            IFD.GPSInfo: PLACE,
            IFD.Exif: {Tag.LensModel: "Lens"},
        }
    small.save(f"in.{source}", icc_profile=profile, exif=exif, xmp=XMP, **extra)
    with Image.open(kohonen.there_and_back(f"in.{source}", f"out.{target}")) as written:
        assert (written.info["icc_profile"], written.info["xmp"]) == (profile, XMP)
        assert written.getexif()[Tag.Make] == "Maker"
        assert written.getexif().get_ifd(IFD.GPSInfo) == PLACE
        assert written.getexif().get_ifd(IFD.Exif) == {Tag.LensModel: "Lens"}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("source", "target"), [("png", "tif"), ("tif", "png"), ("jpg", "tif")])
def test_decompress_writes_the_picture_upright(kohonen, small, orientation, source, target):
    # Phones repeat the size in the EXIF data, and editors the orientation in the XMP data.
    exif = exif_of({Tag.Orientation: orientation, Tag.ImageWidth: 60, Tag.ImageLength: 40})
    small.save(f"in.{source}", exif=exif, xmp=b'<a tiff:Orientation="%d"/>' % orientation)
    written = Image.open(kohonen.there_and_back(f"in.{source}", f"out.{target}"))
    assert written.getexif().get(Tag.Orientation, 1) == 1
    assert_array_equal(written, ImageOps.exif_transpose(Image.open(f"in.{source}")))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "storage", [{}, {"byteorder": ">", "compression": "zlib", "bigtiff": True}]
)
def test_a_tiff_on_its_side_is_read_upright_with_its_metadata(deep, profile, channels, storage):
    pixels = deep[..., :channels].squeeze()
    tifffile.imwrite(
        "in.tif",
        pixels,
        photometric="rgb" if channels > 2 else "minisblack",
        extrasamples=["unassalpha"] * (1 - channels % 2),
        resolution=(300, 200),
        iccprofile=profile,
        extratags=[(Tag.Orientation, "H", 1, 6)],
        **storage,
    )
    picture = read_picture("in.tif")
    assert_array_equal(picture.pixels, np.rot90(pixels, -1), strict=True)
    assert picture.metadata == {"icc_profile": profile, "dpi": b"200.0 300.0"}


@pytest.mark.parametrize("orientation", [0, 9])
def test_an_orientation_that_means_nothing_leaves_a_tiff_as_it_is(deep, orientation):
    tifffile.imwrite("a.tif", deep[..., 0], extratags=[(Tag.Orientation, "H", 1, orientation)])
    assert_array_equal(read_picture("a.tif").pixels, deep[..., 0])


def test_png_keeps_its_chunks(kohonen, small):
    raw = {
        b"cICP": bytes([9, 16, 0, 1]),
        b"mDCV": bytes(range(24)),
        b"cLLI": bytes(range(8)),
        b"gAMA": (35_000).to_bytes(4),
        b"sBIT": b"\5\6\5",
        b"prVt": b"private",
    }
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Copyright", "© the owner")
    chunks.add_text("gamma", "not a number", zip=True)
    chunks.add_itxt("Title", "題", lang="ja", tkey="タイトル", zip=True)
    small.save(buffer := io.BytesIO(), "PNG", pnginfo=chunks, dpi=(204, 98))
    for name, body in raw.items():
        PngImagePlugin.putchunk(chunk := io.BytesIO(), name, body)
        buffer = io.BytesIO(buffer.getvalue()[:33] + chunk.getvalue() + buffer.getvalue()[33:])
    Path("in.png").write_bytes(buffer.getvalue())
    written = Image.open(kohonen.there_and_back("in.png"))
    assert all(name + body in Path("out.png").read_bytes() for name, body in raw.items())
    assert written.text == Image.open("in.png").text
    assert (written.text["Title"].lang, written.info["dpi"]) == (
        "ja",
        Image.open("in.png").info["dpi"],
    )
    assert kohonen.notes == ""
    notes = kohonen("decompress x.koh -o out.tif").stderr
    assert all(words in notes for words in ("cICP", "HDR", "gamma", "the text", "PNG chunks"))
    assert tags_of("out.tif", [Tag.Copyright]) == {Tag.Copyright: "© the owner"}


def test_avif_keeps_its_color_coding(kohonen, small):
    data = imagecodecs.avif_encode(np.asarray(small), speed=10, primaries=12, transfer=13)
    Path("in.avif").write_bytes(data)
    assert b"cICP" + bytes([12, 13, 0, 1]) in Path(kohonen.there_and_back("in.avif")).read_bytes()


def test_jpeg_keeps_its_comment_and_names_what_it_loses(kohonen, small):
    iptc = b"\xff\xed\0\x10Photoshop 3.0\0"
    small.save("in.jpg", "MPO", comment="día", extra=iptc, save_all=True, append_images=[small])
    small.save("iptc.jpg", extra=iptc)
    assert Image.open(kohonen.there_and_back("in.jpg", "out.jpg")).info["comment"] == "día".encode()
    assert "further pictures" in kohonen.notes
    assert "IPTC" in kohonen("compress iptc.jpg -o x.koh").stderr


@pytest.mark.parametrize("storage", [{}, {"byteorder": ">", "bigtiff": True, "tile": (16, 16)}])
def test_geotiff_keeps_its_place(kohonen, deep, storage):
    geo = write_geotiff(deep[..., 0].astype("f4"), **storage)
    assert tags_of(kohonen.there_and_back("in.tif", "out.tif"), geo) == geo
    assert kohonen.notes == ""
    assert "GeoTIFF" in kohonen("decompress x.koh -o out.npy").stderr


def test_geotiff_holes_survive_loss(kohonen, deep):
    heights = (deep[..., 0] % 20).astype("i2") - 10
    write_geotiff(heights)
    kohonen("compress in.tif -o x.koh --max-error 3")
    back = codec.decode("x.koh")
    assert_array_equal(back == -5, heights == -5)
    assert np.abs(back - heights).max() <= 3


@pytest.mark.parametrize(("raster_type", "tie"), [(1, 0), (2, -0.375)])
def test_a_reduced_geotiff_covers_the_same_ground(kohonen, deep, raster_type, tie):
    write_geotiff(deep[..., 0], raster_type, resolution=(100, 100))
    kohonen("compress in.tif -o x.koh")
    kohonen("decompress x.koh -o out.tif --reduce 4")
    assert tags_of("out.tif", [33550, 33922, Tag.XResolution]) == {
        33550: (40, 80, 0),
        33922: (tie, tie, 0, 5e5, 4e6, 0),
        Tag.XResolution: (25, 1),
    }


def test_a_microscope_keeps_its_calibration(kohonen, deep):
    tifffile.imwrite("a.tif", deep[..., 0], imagej=True, resolution=(8, 8), metadata={"unit": "um"})
    codes = [Tag.XResolution, Tag.ResolutionUnit, Tag.ImageDescription]
    assert tags_of(kohonen.there_and_back("a.tif", "out.tif"), codes) == tags_of("a.tif", codes)
    options = {"resolution": (1e5, 1e5), "resolutionunit": "centimeter", "metadata": {"stain": 3}}
    tifffile.imwrite("b.tif", deep[..., 0], **options)
    written = tags_of(kohonen.there_and_back("b.tif", "out.tif"), codes)
    assert list(written.values()) == [(254_000, 1), 2, json.dumps({"stain": 3})]


def test_strip_leaves_only_what_shows_the_picture(kohonen, small, profile):
    exif = exif_of({Tag.Orientation: 6, IFD.GPSInfo: PLACE})
    small.save("in.jpg", exif=exif, xmp=XMP, comment="mine", icc_profile=profile, dpi=(9, 9))
    kohonen("compress in.jpg -o x.koh --strip")
    assert codec.info("x.koh").metadata.keys() == {"exif", "icc_profile", "dpi"}
    assert dict(Image.open("x.koh").getexif()) == {Tag.Orientation: 6}


def test_metadata_too_large_for_jpeg_is_named(kohonen, small):
    Path("x.koh").write_bytes(codec.encode(small, metadata={"xmp": b"x" * 70_000, "mine": b"1"}))
    notes = kohonen("decompress x.koh -o out.jpg").stderr
    assert "the XMP data; the entry 'mine'" in notes


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("target", [*RICH_FORMATS, "bmp", "ppm", "npy"])
def test_senseless_metadata_does_not_keep_a_picture_from_being_written(kohonen, small, target):
    for junk in b"", b"\xff", b"1", b"nan -5", b"[[1, 2]]", b"II*\0\x08\0\0\0\xff\xff", b"1e300 0":
        data = codec.encode(small, effort=1, metadata=dict.fromkeys(DESCRIPTIONS, junk))
        Path("x.koh").write_bytes(data)
        kohonen(f"decompress x.koh -o out.{target}")
        assert read_picture(f"out.{target}").pixels.shape == (40, 60, 3)


@pytest.mark.parametrize("big", [False, True])
def test_a_directory_is_read_as_it_was_written(deep, big):
    field = tags.Field(tags.ASCII, "žádný\0".encode())
    extra = {Tag.Artist: field, IFD.Exif: {Tag.LensModel: field, IFD.Interop: {1: field}}}
    with open("a.tif", "w+b") as file:
        tifffile.imwrite(file, deep[..., 0], bigtiff=big, byteorder="<")
        directory = tags.read_directory(file) | extra
        tags.replace_directory(file, directory)
        assert tags.read_directory(file) == directory
    assert_array_equal(tifffile.imread("a.tif"), deep[..., 0])
    assert tags_of("a.tif", [IFD.Exif])[IFD.Exif]["LensModel"] == "žádný"


@pytest.mark.parametrize("name", ["in.jp2", "in.j2k"])
def test_a_jpeg_2000_comment_is_kept(kohonen, small, name):
    small.save(name, comment="slide 7")
    assert Image.open(kohonen.there_and_back(name)).text == {"Comment": "slide 7"}


def test_strip_keeps_which_end_of_the_scale_is_white(kohonen, deep):
    samples = deep[..., 0].astype(np.float32)
    tifffile.imwrite("in.tif", samples, photometric="miniswhite", extratags=[(316, "s", 0, "lab")])
    kohonen("compress in.tif -o x.koh --strip")
    kohonen("decompress x.koh -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        assert 316 not in file.pages.first.tags
