"""`.koh` files through Pillow, and Pillow's images as input."""

import io
import pickle
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from kohonen_rs import codec


@pytest.fixture
def located(small, profile):
    exif = Image.Exif()
    exif.update({Tag.Orientation: 6, IFD.GPSInfo: {1: "N"}})
    small.save("in.jpg", exif=exif, icc_profile=profile, xmp=b"<a/>", comment="mine", dpi=(9, 9))
    return Image.open("in.jpg")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "RGB", "RGBA", "I;16", "I", "F"])
def test_pillow_saves_and_opens(small, mode):
    image = small.convert("L").convert(mode) if mode[0] == "I" else small.convert(mode)
    if mode == "I":
        image.putpixel((0, 0), -7)
    image.save("x.koh", lossless=True)
    with Image.open("x.koh") as opened:
        assert (opened.format, opened.mode, opened.size) == ("KOH", mode, image.size)
        assert opened.tobytes() == image.tobytes()


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_an_opened_image_is_an_ordinary_one(small, mode):
    (image := small.convert(mode)).save("x.koh", lossless=True)
    opened = Image.open("x.koh")
    for each in image, opened:
        each.paste("red", (3, 3, 20, 20))
        each.load()[0, 0] = each.getpixel((5, 5))
    assert opened.convert("RGBA").tobytes() == image.convert("RGBA").tobytes()
    assert pickle.loads(pickle.dumps(opened)).tobytes() == image.tobytes()
    opened.save("x.koh", lossless=True)
    assert_array_equal(Image.open("x.koh"), image)


def test_an_image_on_huge_pages_has_the_decoded_pixels(wide_photo):
    data = codec.encode(wide_photo, effort=1)
    assert_array_equal(Image.open(io.BytesIO(data)), codec.decode(data))


def test_bands_have_no_mode(deep):
    with pytest.raises(ValueError, match="4 bands of uint16"):
        Image.open(io.BytesIO(codec.encode(deep, alpha=False)))


@pytest.mark.parametrize("mode", ["L", "LA", "RGB"])
@pytest.mark.parametrize(("size", "factor"), [((31, 5), 1), ((30, 5), 2), ((5, 9), 4), ((1, 1), 8)])
def test_draft_reduces_as_far_as_the_size_allows(small, mode, size, factor):
    data = codec.encode(small.convert(mode).crop((0, 0, 60, 37)))
    image = Image.open(io.BytesIO(data))
    assert image.draft(None, size) == (mode, (0, 0, 60 / factor, 37 / factor))
    assert_array_equal(image, codec.decode(data, reduce=factor))
    assert image.draft(None, (1, 1)) is None


def test_a_thumbnail_looks_like_that_of_the_whole(photo):
    data = codec.encode(photo[:250, :243], quality=90)
    quick, whole = Image.open(io.BytesIO(data)), Image.fromarray(codec.decode(data))
    quick.thumbnail((30, 30))
    whole.thumbnail((30, 30))
    assert np.abs(np.asarray(quick, float) - np.asarray(whole)).mean() < 2


def test_save_keeps_orientation_and_profile_but_nothing_private(located, profile):
    located.save("x.koh", quality=90)
    assert codec.info("x.koh").metadata.keys() == {"exif", "icc_profile", "dpi"}
    with Image.open("x.koh") as opened:
        assert (dict(opened.getexif()), opened.info["icc_profile"]) == (
            {Tag.Orientation: 6},
            profile,
        )
        assert ImageOps.exif_transpose(opened).size == located.size[::-1]


def test_save_stores_what_it_is_given(located):
    located.save("x.koh", exif=located.getexif(), xmp=b"<b/>", comment="new", icc_profile=None)
    with Image.open("x.koh") as opened:
        assert opened.getexif().get_ifd(IFD.GPSInfo) == {1: "N"}
        assert (opened.info["xmp"], opened.info["comment"]) == (b"<b/>", b"new")
        assert "icc_profile" not in opened.info


def test_encode_keeps_private_metadata_only_of_the_opened_file(located):
    whole, part = (codec.encode(image) for image in (located, located.crop((0, 0, 9, 9))))
    assert codec.info(whole).metadata["exif"] == located.info["exif"]
    assert dict(Image.open(io.BytesIO(part)).getexif()) == {Tag.Orientation: 6}


def test_changes_to_info_count(located):
    located.save("in.png", exif=located.getexif(), dpi=(10, 10))
    image = Image.open("in.png")
    del image.info["exif"], image.info["icc_profile"]
    image.info["dpi"] = 50, 60
    assert codec.info(codec.encode(image)).metadata == {"dpi": b"50.0 60.0"}
    image.info["transparency"] = image.getpixel((0, 0))
    assert codec.decode(codec.encode(image))[0, 0, 3] == 0


@pytest.mark.parametrize("opener", [Path, lambda name: io.BytesIO(Path(name).read_bytes())])
@pytest.mark.parametrize("name", ["in.png", "in.tif"])
def test_16_bit_color_survives_pillow_unless_it_was_edited(deep, name, opener):
    pixels = deep[..., :3].copy()
    imagecodecs.imwrite(name, pixels, **({"photometric": "rgb"} if name == "in.tif" else {}))
    image = Image.open(opener(name))
    image.save("x.koh")
    assert_array_equal(codec.decode("x.koh"), pixels)
    with pytest.warns(UserWarning, match="16 bits"):
        assert_array_equal(Image.open("x.koh"), pixels >> 8)
    image.putpixel((0, 0), (1, 2, 3))
    assert_array_equal(codec.decode(codec.encode(image, lossless=True)), image)


def test_lossless_is_refused_where_pillow_may_have_rescaled():
    image = Image.open(io.BytesIO(b"P6 1 1 65535 abcdef"))
    with pytest.raises(ValueError, match="open it by its path"):
        image.save("x.koh", lossless=True)
    image.copy().save("x.koh", lossless=True)
    assert_array_equal(codec.decode("x.koh"), image)


def test_a_gray_tiff_on_its_side_is_not_scrambled(small):
    gray = np.asarray(small.convert("L"))
    tifffile.imwrite("in.tif", gray, extratags=[(Tag.Orientation, "H", 1, 6)])
    Image.open("in.tif").save("x.koh", lossless=True)
    assert_array_equal(codec.decode("x.koh"), np.rot90(gray, -1))
    assert codec.encode(Image.open("in.tif"), lossless=True) == Path("x.koh").read_bytes()


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.png"])
def test_an_image_that_was_edited_in_place_leaves_its_exif_behind(small, name):
    exif = Image.Exif()
    exif[271] = "Maker"
    small.save(name, exif=exif)
    with Image.open(name) as image:
        image.load()
        assert "exif" in codec.info(codec.encode(image)).metadata
        image.paste("black", (0, 0, 9, 9))
        assert "exif" not in codec.info(codec.encode(image)).metadata


def test_a_text_is_not_taken_for_the_entry_of_its_name(small):
    small.info |= {"cicp": "a note", "icc_profile": "another"}
    assert not codec.info(codec.encode(small)).metadata
