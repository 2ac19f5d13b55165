import io
import struct
import warnings
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from damage import damaged
from nearclass.io import UnusableImageError, read_image

Image = pytest.importorskip("PIL.Image")

GREY = np.add.outer(np.arange(24) * 4, np.arange(32) * 5).astype(np.uint8)
RGB = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF", "JPEG2000")),
        *(("PNG", "RGBA"), ("PNG", "P"), ("JPEG", "CMYK"), ("TIFF", "CMYK")),
    ],
)
def test_formats_and_modes_give_the_same_colours(kind, mode):
    image = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    pixels = np.asarray(
        read_image(encoded(image, kind, quality=95) if kind == "JPEG" else encoded(image, kind))
    )
    assert np.abs(pixels - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize(
    "source",
    [
        encoded(Image.fromarray(GREY), "PNG"),
        encoded(Image.fromarray(GREY).convert("LA"), "PNG"),
        encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
        encoded(Image.fromarray(GREY.astype(">u2") * np.uint16(257)), "TIFF"),
        encoded(Image.fromarray(GREY.astype(np.float32) / 255), "TIFF"),
        GREY,
        GREY / 255,
        GREY[:, :, None].astype(np.int64),
        Image.fromarray(GREY),
    ],
    ids=range(9),
)
def test_grey_of_any_depth_is_the_same(source):
    np.testing.assert_array_equal(read_image(source), np.dstack([GREY] * 3))


def test_transparency_shows_white():
    clear = Image.fromarray(np.dstack([RGB, np.zeros_like(GREY)]))
    keyed = encoded(Image.new("P", (4, 4)), "PNG", transparency=0)
    assert np.min(read_image(encoded(clear, "PNG"))) == np.min(read_image(keyed)) == 255


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was turned a quarter clockwise
    content = encoded(Image.fromarray(np.rot90(RGB)), kind, exif=exif)
    assert np.abs(np.asarray(read_image(content)) - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty file"),
        (b"<html>", "not a JPEG"),
        (encoded(Image.fromarray(RGB), "JPEG")[:-60], "truncated"),
        (encoded(Image.fromarray(RGB), "PNG")[:60], "damaged"),
    ],
    ids=range(4),
)
def test_unusable_files_give_their_reason(content, reason):
    with pytest.raises(UnusableImageError, match=reason):
        read_image(content)


def test_a_huge_image_is_refused_from_its_header():
    content = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    with pytest.raises(UnusableImageError, match="20000 x 20000 is past the limit"):
        read_image(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_a_200_megapixel_photo_is_read():
    content, limit = encoded(Image.new("L", (16_320, 12_240), 90), "JPEG"), Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert read_image(content, min_side=1024).getpixel((9, 9)) == (90, 90, 90)
    assert limit == Image.MAX_IMAGE_PIXELS


def test_pillows_own_limit_does_not_apply(monkeypatch):
    content = encoded(Image.fromarray(RGB), "TIFF", compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    np.testing.assert_array_equal(read_image(content), RGB)


def codecs():
    return pytest.importorskip("imagecodecs")


def tiff(values, **options):
    content = io.BytesIO()
    pytest.importorskip("tifffile").imwrite(content, values, **options)
    return content.getvalue()


def test_a_stereo_pair_gives_its_first_picture():
    first, second = Image.fromarray(RGB), Image.new("RGB", (32, 24))
    content = encoded(first, "MPO", save_all=True, append_images=[second], quality=95)
    assert np.abs(np.asarray(read_image(content)) - RGB.astype(int)).mean() < 4


def test_a_heic_photo():
    content = Path(__file__).with_name("gradient.heic").read_bytes()  # RGB, turned by its file
    assert np.abs(np.asarray(read_image(content)) - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize(
    "content",
    [
        lambda: tiff(GREY.astype(np.uint16) * 4),
        lambda: tiff(GREY.astype(np.uint16) * 16, compression="lzw"),
        lambda: tiff(GREY.astype(np.uint16) + 29_000),
        lambda: tiff(GREY.astype(np.int16) * 8 - 1000),
        lambda: tiff(GREY / 240),
        lambda: tiff(GREY.astype(np.float32) * 1e-6),
        lambda: tiff(GREY.astype(np.float32) * 1e-9),
        lambda: tiff(np.where(GREY < 20, 3.4e38, GREY * 2.1)),
        lambda: tiff(np.dstack([GREY] * 4).astype("u2") * 12, photometric="rgb"),
        lambda: codecs().jpeg2k_encode(np.dstack([GREY] * 3).astype("u2") * 4),
        lambda: tiff(GREY / 10 - 30),
        lambda: tiff(np.where(GREY < 20, np.nan, GREY * 3.3)),
        lambda: tiff(np.where(GREY < 20, -9999, GREY / 255)),
        lambda: tiff(65535 - GREY.astype(np.uint16) * 257, photometric="miniswhite"),
        lambda: tiff(np.dstack([GREY] * 3) / 100, photometric="rgb"),
        lambda: tiff(np.stack([GREY] * 3), photometric="minisblack", planarconfig="separate"),
        lambda: tiff(np.dstack([GREY] * 3 + [GREY * 0]), photometric="rgb", extrasamples=[0]),
        lambda: tiff(np.rot90(GREY) / 255, extratags=[(0x0112, "H", 1, 6)]),
        lambda: codecs().png_encode(np.dstack([GREY] * 3).astype("u2") * 4),
    ],
)
def test_a_scientific_image_is_a_visible_picture(content):
    pixels = np.asarray(read_image(content()))
    assert np.abs(pixels - GREY[:, :, None].astype(int)).mean() < 12


@pytest.mark.parametrize("planar", [1, None])
def test_too_many_bands_are_named(planar):
    with pytest.raises(UnusableImageError, match="5 bands of uint16"):
        read_image(
            tiff(np.ones((12, 12, 5), np.uint16), photometric="minisblack", planarconfig=planar)
        )


def test_every_form_in_python_gives_the_same_pixels(tmp_path):
    torch, dark = pytest.importorskip("torch"), RGB // 8
    (tmp_path / "a.png").write_bytes(content := encoded(Image.fromarray(dark), "PNG"))
    first = dark.transpose(2, 0, 1)
    with (tmp_path / "a.png").open("rb") as file:
        sources = tmp_path / "a.png", content, file, file, first, torch.tensor(first) / 255
        for source in sources:
            np.testing.assert_array_equal(read_image(source), dark)


def test_orientation_beside_a_malformed_tag():
    entries = struct.pack("<HHHII", 2, 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0" + entries + bytes(4)
    upright = read_image(encoded(Image.fromarray(RGB), "JPEG", exif=exif))
    assert upright.size == read_image(upright).size == (24, 32)


def test_a_grey_profile_and_a_transparent_grey_are_applied():
    curve = b"curv" + struct.pack(">IIH2x", 0, 1, 256)  # gamma 1
    white = b"XYZ " + struct.pack(">4I", 0, 0xF6D6, 0x10000, 0xD32D)
    tags = struct.pack(">I4sII4sII", 2, b"kTRC", 156, 14, b"wtpt", 172, 20) + curve + white
    header = struct.pack(">III", 192, 0, 0x02100000) + b"mntrGRAYXYZ " + bytes(12) + b"acsp"
    profile = (header.ljust(68, b"\0") + white[8:]).ljust(128, b"\0") + tags
    linear = encoded(Image.new("L", (4, 4), 64), "PNG", icc_profile=profile)
    assert read_image(linear).getpixel((0, 0)) == (137, 137, 137)
    keyed = encoded(Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", transparency=0)
    np.testing.assert_array_equal(np.asarray(read_image(keyed))[..., 0], np.where(GREY, GREY, 255))


WHOLE = [
    encoded(Image.fromarray(RGB), kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "JPEG2000")
]
WHOLE += [Path(__file__).with_name("gradient.heic").read_bytes(), tiff(GREY / 255), tiff(RGB)]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@settings(max_examples=300)
@given(st.one_of(map(damaged, WHOLE)))
def test_a_damaged_image_is_read_or_refused(content):
    try:
        image = read_image(content, min_side=8)
    except UnusableImageError:
        return
    assert image.mode == "RGB"
