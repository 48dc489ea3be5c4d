"""`compress`, `decompress`, `info` and `compare`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from kohonen_rs import codec
from kohonen_rs.cli import decompress
from kohonen_rs.cli.demo import compress_photo
from kohonen_rs.codec.comparison import compare


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("", {}),
        ("--quality 30 --tune psnr --effort 2", {"quality": 30, "tune": "psnr", "effort": 2}),
        ("--psnr 35", {"psnr": 35}),
        ("--max-error 2", {"max_error": 2}),
        ("--max-bytes 500", {"max_bytes": 500}),
        ("--method blocks --block 3 --units 5", {"method": "blocks", "block": 3, "units": 5}),
    ],
)
def test_compress_passes_its_options_on(kohonen, small, line, options):
    small.save("in.png")
    kohonen(f"compress in.png -o x.koh {line}")
    assert Path("x.koh").read_bytes() == codec.encode(small, **options)


def test_an_array_can_have_four_bands(kohonen, deep):
    np.save("in.npy", deep)
    kohonen("compress in.npy -o x.koh --no-alpha")
    assert "14 × 9 pixels, 4 bands, uint16" in kohonen("info x.koh").stdout


def test_a_folder_goes_there_and_back_past_bad_files(kohonen, small, deep):
    Path("in/sub").mkdir(parents=True)
    for name in "a.png", "a.bmp", "sub/a.PNG", ".hidden.png":
        small.save(f"in/{name}")
    tifffile.imwrite("in/sub/heights.v2.tif", heights := deep[..., 0].astype("f4"))
    Path("in/bad.png").write_text("not a picture")
    Path("in/notes.txt").write_text("not a picture")
    said = kohonen.refusal("compress in missing.png in/a.png -o koh --lossless")
    assert all(words in said for words in ("bad.png", "missing.png", "2 of 6", "1 with .txt"))
    assert files_in("koh") == ["a.bmp.koh", "a.png.koh", "sub/a.koh", "sub/heights.v2.koh"]

    Path("koh/a.bmp.koh").write_bytes(Path("koh/a.bmp.koh").read_bytes()[:-9])
    assert "a.bmp.koh" in kohonen.refusal("decompress koh -o out")
    assert files_in("out") == ["a.png.png", "sub/a.png", "sub/heights.v2.tif"]
    assert_array_equal(Image.open("out/sub/a.png"), small)
    assert_array_equal(tifffile.imread("out/sub/heights.v2.tif"), heights)
    kohonen("decompress koh/sub/a.koh -o arrays/ --format npy")
    assert_array_equal(np.load("arrays/a.npy"), small)


def test_no_output_replaces_another_or_an_input(kohonen, small):
    for folder, image in ("one", small), ("two", small.rotate(180)):
        Path(folder).mkdir()
        image.save(f"{folder}/a.png")
    assert "would overwrite that of" in kohonen.refusal("compress one two -o out --lossless")
    assert_array_equal(codec.decode("out/a.png.koh"), small)

    os.link("two/a.png", "out/b.koh")
    small.save("b.png")
    assert "would overwrite the input" in kohonen.refusal("compress b.png two/a.png -o out")
    assert_array_equal(Image.open("two/a.png"), small.rotate(180))


def test_no_command_overwrites_its_input(kohonen, small):
    small.save("in.png")
    small.save("koh.png", "KOH")
    for command, name in ("compress", "in.png"), ("compare", "in.png"), ("decompress", "koh.png"):
        assert "overwrite" in kohonen.refusal(f"{command} {name} -o ./{name}")


def test_lines_that_make_no_sense_write_nothing(kohonen, small):
    Path("empty").mkdir()
    small.save("a.png")
    small.save("b.koh")
    assert "need a folder" in kohonen("compress a.png b.koh -o x.koh", status=2).stderr
    assert "contradicts" in kohonen("decompress b.koh -o x.png --format tif", status=2).stderr
    assert "no file" in kohonen.refusal("compress empty -o out")
    assert files_in(".") == ["a.png", "b.koh"]


@pytest.mark.parametrize("factor", [1, 8])
def test_an_array_is_written_in_strips(kohonen, photo, monkeypatch, factor):
    monkeypatch.setattr(decompress, "_STRIP_BYTES", 1)
    Path("x.koh").write_bytes(codec.encode(np.tile(photo[:, :41], (5, 1, 1))[:1101], effort=1))
    kohonen(f"decompress x.koh -o out.npy --reduce {factor}")
    assert_array_equal(np.load("out.npy"), codec.decode("x.koh", reduce=factor), strict=True)


@pytest.mark.parametrize(
    "target", ["out.npy", "out.tif", "out.png", "out.jpg", "out.bmp", "out.ppm"]
)
def test_a_full_disk_is_an_error_that_names_the_output(kohonen, photo, target):
    resource = pytest.importorskip("resource")
    Path("x.koh").write_bytes(codec.encode(photo, effort=1))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1]))
    try:
        said = kohonen.refusal(f"decompress x.koh -o {target}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert said.startswith(f"Error: {target}: ")
    assert files_in(".") == ["x.koh"]


def test_both_commands_have_a_pixel_limit(kohonen, small):
    limit = Image.MAX_IMAGE_PIXELS
    for suffix in "png", "tif", "ppm", "jp2", "jpg":
        small.save(f"in.{suffix}")
        for most in 100, 2399:
            assert "--max-pixels" in kohonen.refusal(
                f"compress in.{suffix} -o x --max-pixels {most}"
            )
    small.save("in.koh")
    assert "limit of 2399" in kohonen.refusal("decompress in.koh -o x.png --max-pixels 2399")
    assert limit == Image.MAX_IMAGE_PIXELS


def test_info_describes_each_file(kohonen, small):
    small.save("a.koh", dpi=(72, 72))
    small.save("b.png")
    result = kohonen("info b.png a.koh", status=1)
    assert result.stdout.startswith("a.koh: 60 × 40 pixels, RGB, uint8")
    assert "the resolution" in result.stdout
    assert "b.png" in result.stderr
    assert json.loads(kohonen("info . --json").stdout) == {
        "path": "a.koh",
        "shape": [40, 60, 3],
        "dtype": "uint8",
        "alpha": False,
        "bytes": Path("a.koh").stat().st_size,
        "metadata": {"dpi": 9},
    }


def test_jpeg_is_compared_at_no_fewer_bytes(photo):
    result = compare(photo, quality=40, effort=2)
    assert result.ours.point.size <= result.jpeg.point.size < 1.05 * result.ours.point.size
    assert result.ours.point.psnr > result.jpeg.point.psnr
    with pytest.raises(ValueError, match="float32"):
        compare(photo.astype("f4"))


def test_compare_and_the_demo_draw_figures(kohonen, page, tmp_path):
    Image.fromarray(page).save("in.png")
    assert "JPEG" in kohonen("compare in.png -o figure.png --method blocks").output
    assert "SSIM" in compress_photo(tmp_path)
    for name in "figure.png", "codec.png":
        assert np.asarray(Image.open(name).convert("L")).std() > 20


def test_a_folder_is_not_decompressed_over_its_originals(kohonen, small):
    os.mkdir("in")
    small.save("in/a.png")
    original = Path("in/a.png").read_bytes()
    for _ in range(2):
        kohonen("compress in -o in --quality 10")
        kohonen("decompress in -o out")
    assert "may be the original" in kohonen.refusal("decompress in -o in")
    assert Path("in/a.png").read_bytes() == original


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_linked_folders_are_searched_once(kohonen, small):
    for folder in "in", "elsewhere":
        os.mkdir(folder)
        small.save(f"{folder}/a.png")
        os.symlink("../in", f"{folder}/back")
    os.symlink("../elsewhere", "in/link")
    kohonen("compress in -o out")
    assert files_in("out") == ["a.koh", "link/a.koh"]


@pytest.mark.parametrize("options", ["--quality 500", "--max-bytes 900 --lossless", "--block 2"])
def test_a_wrong_option_is_refused_once(kohonen, options):
    said = kohonen.refusal(f"compress absent.png missing.png -o out {options}")
    assert said.count("Error") == 1
    assert "absent" not in said


@pytest.mark.parametrize("flavor", ["ome", "imagej"])
def test_a_reduced_picture_does_not_claim_the_microscopes_pixels(kohonen, deep, flavor):
    tifffile.imwrite("in.tif", deep[..., 0], **{flavor: True})
    kohonen("compress in.tif -o x.koh")
    assert "EXIF" in kohonen("decompress x.koh -o out.tif --reduce 2").stderr
    with tifffile.TiffFile("out.tif") as file:
        assert not file.pages.first.description
