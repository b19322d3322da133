"""The website of a fictional botanical garden."""

import re
import tomllib
from importlib.resources import files

from django.core.files.base import ContentFile

from editor_site.content.models import ContentElement, Image, Page
from editor_site.content.samples.drawings import draw

# Addresses contain primary keys, so the data links to pages by slug.
PAGE_LINK = re.compile(r'(?<=href=")page:([\w-]+)')


def load_samples() -> None:
    data = tomllib.loads(files(__name__).joinpath("garden.toml").read_text(encoding="utf-8"))
    images = {
        name: Image.objects.create(
            file=ContentFile(draw(fields["shapes"]), name=f"{name}.png"),
            alt_text=fields.get("alt_text", ""),
        )
        for name, fields in data["images"].items()
    }

    pages: dict[str, Page] = {}
    for slug, fields in data["pages"].items():
        related = {key: pages[fields[key]] for key in ("parent", "translation_of") if key in fields}
        own = {key: value for key, value in fields.items() if key != "elements"}
        pages[slug] = Page.objects.create(slug=slug, **(own | related))

    ContentElement.objects.bulk_create(
        ContentElement(
            page=pages[slug],
            position=position,
            header=element.get("header", ""),
            text=PAGE_LINK.sub(lambda link: pages[link[1]].get_absolute_url(), element["text"]),
            image=images[element["image"]] if "image" in element else None,
        )
        for slug, fields in data["pages"].items()
        for position, element in enumerate(fields["elements"], start=1)
    )
