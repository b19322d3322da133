"""Turns an image field's file into the pixels that a provider gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING

from django.db.models.fields.files import FieldFile
from django.utils.translation import gettext as _

from agent_runtime.providers.messages import Image

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

MAX_MEGABYTES = 20
MAX_MEGAPIXELS = 50
MAX_SIDE = 1024
# Not all that Pillow reads: for EPS it would start Ghostscript on an uploaded file.
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")


class UnusableImage(Exception):
    """The message tells an editor why."""


def load_image(file: FieldFile) -> Image:
    """An upright JPEG without metadata, at most MAX_SIDE pixels on each side."""
    picture = _flatten(_decode(_read(file)))
    picture.info.clear()
    output = BytesIO()
    picture.save(output, "JPEG", quality=85)
    return Image(
        data=output.getvalue(), media_type="image/jpeg", width=picture.width, height=picture.height
    )


def measure_image(file: FieldFile) -> Image:
    """As `load_image()`, but only the size, which is all that counting tokens needs."""
    with _opened(_read(file)) as picture:
        width, height = _fitted(picture)
    return Image(data=b"", media_type="image/jpeg", width=width, height=height)


def _read(file: FieldFile) -> bytes:
    if not file.name:
        raise UnusableImage(_("The record has no image file."))
    limit = MAX_MEGABYTES * 1024 * 1024
    try:
        # Asked first, because remote storages download the whole file on the first read.
        if file.storage.size(file.name) <= limit:
            with file.storage.open(file.name, "rb") as stream:
                data: bytes = stream.read()
            return data
    except FileNotFoundError as error:
        raise UnusableImage(_("The image file is missing from the storage.")) from error
    except Exception as error:  # Each storage backend has errors of its own.
        raise UnusableImage(_("The image file could not be read from the storage.")) from error
    raise UnusableImage(_("The image file is larger than %(limit)d MB.") % {"limit": MAX_MEGABYTES})


@contextmanager
def _opened(data: bytes) -> Iterator["Picture"]:
    """With only its header read."""
    from PIL import Image as Pillow

    Pillow.init()
    formats = [name for name in _FORMATS if name in Pillow.OPEN]
    try:
        picture: Picture = Pillow.open(BytesIO(data), formats=formats)
        if picture.width * picture.height > MAX_MEGAPIXELS * 1_000_000:
            raise Pillow.DecompressionBombError
        yield picture
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning) as error:
        reason = _("The image has more than %(limit)d megapixels.") % {"limit": MAX_MEGAPIXELS}
        raise UnusableImage(reason) from error
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise UnusableImage(_("The file is damaged or not in a supported image format.")) from error


def _fitted(picture: "Picture") -> tuple[int, int]:
    longest = max(*picture.size, MAX_SIDE)
    width, height = (max(1, round(side * MAX_SIDE / longest)) for side in picture.size)
    return width, height


def _decode(data: bytes) -> "Picture":
    from PIL import ImageOps

    with _opened(data) as picture:
        # A JPEG decodes several times faster at a half, quarter or eighth of its size.
        picture.draft("RGB", _fitted(picture))
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16"):
            # Converting directly would clip nearly every 16-bit value to white.
            picture = picture.convert("I").point(lambda value: value / 257)
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        if picture.mode != mode:
            picture = picture.convert(mode)
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        picture.load()
    return picture


def _flatten(picture: "Picture") -> "Picture":
    from PIL import Image as Pillow
    from PIL import ImageStat

    if picture.mode != "RGBA":
        return picture
    alpha = picture.getchannel("A")
    darkest, _lightest = ImageStat.Stat(picture.convert("L"), alpha).extrema[0]
    # A white logo would vanish on white.
    background = Pillow.new("RGB", picture.size, "dimgray" if darkest > 220 else "white")
    background.paste(picture, mask=alpha)
    return background
