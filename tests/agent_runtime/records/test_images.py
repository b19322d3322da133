import struct
import zlib
from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import InMemoryStorage
from django.db.models import FileField
from django.db.models.fields.files import FieldFile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from agent_runtime.records.images import UnusableImage, load_image
from tests.support.seeded import seeded


def stored(data, name="upload"):
    storage = InMemoryStorage()
    storage.save("upload", ContentFile(data))
    return FieldFile(None, FileField(storage=storage), name)


def encoded(picture, kind="PNG", **options):
    output = BytesIO()
    picture.save(output, kind, **options)
    return output.getvalue()


def loaded(data):
    image = load_image(stored(data))
    picture = Image.open(BytesIO(image.data))
    assert (picture.format, image.media_type) == ("JPEG", "image/jpeg")
    assert picture.size == (image.width, image.height)
    return picture


def test_a_photo_is_turned_upright_scaled_and_stripped():
    photo = Image.new("RGB", (4000, 2000), "white")
    photo.paste("black", (0, 0, 2000, 2000))
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "private"
    data = encoded(photo, "JPEG", exif=exif, comment="private", xmp=b"private")
    picture = loaded(data)
    assert picture.size == (512, 1024)
    assert picture.getpixel((256, 10))[0] < 10 < 245 < picture.getpixel((256, 1000))[0]
    assert b"private" not in load_image(stored(data)).data


@pytest.mark.parametrize(("ink", "background"), [("black", 255), ("white", 105)])
def test_a_logo_stands_out_from_its_transparent_background(ink, background):
    logo = Image.new("RGBA", (64, 64))
    logo.paste(ink, (32, 32, 64, 64))
    assert loaded(encoded(logo)).getpixel((0, 0))[0] == pytest.approx(background, abs=3)


def test_sixteen_bit_grey_keeps_its_tone():
    picture = loaded(encoded(Image.new("I;16", (8, 8), 32768)))
    assert picture.getpixel((0, 0))[0] == pytest.approx(128, abs=3)


@settings(seeded, max_examples=40)
@given(
    st.sampled_from(
        ["1 PNG", "LA PNG", "P GIF", "RGBA PNG", "CMYK JPEG", "L JPEG", "RGB WEBP", "RGB TIFF"]
    ),
    st.sampled_from([(1, 1), (3000, 1), (2, 1500), (300, 200), (1025, 40)]),
)
def test_any_mode_and_shape_fits_and_is_never_enlarged(variant, size):
    mode, kind = variant.split()
    assert max(loaded(encoded(Image.new(mode, size), kind)).size) == min(max(size), 1024)


@pytest.mark.parametrize(
    ("data", "name", "reason"),
    [
        (b"", "", "no image file"),
        (b"", "elsewhere", "missing"),
        (b"", "upload", "damaged"),
        (b"<svg></svg>", "upload", "damaged"),
        (encoded(Image.new("L", (8, 8)), "EPS"), "upload", "supported"),
        (encoded(Image.linear_gradient("L"), "JPEG")[:900], "upload", "damaged"),
    ],
    ids=range(6),
)
def test_an_unusable_file_gives_the_reason(data, name, reason):
    with pytest.raises(UnusableImage, match=reason):
        load_image(stored(data, name))


def test_a_failing_storage_gives_the_reason():
    class Unreachable(InMemoryStorage):
        def size(self, name):
            raise RuntimeError

    with pytest.raises(UnusableImage, match="could not be read"):
        load_image(FieldFile(None, FileField(storage=Unreachable()), "upload"))


def test_a_large_file_is_refused():
    with pytest.raises(UnusableImage, match="20 MB"):
        load_image(stored(bytes(20 * 1024 * 1024 + 1)))


@pytest.mark.parametrize("side", [7100, 60000])
def test_too_many_pixels_are_refused_from_the_header_alone(side):
    data = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    data = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    with pytest.raises(UnusableImage, match="50 megapixels"):
        load_image(stored(data))
