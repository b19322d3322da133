import html
import textwrap
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

Record = TypeVar("Record", bound=models.Model)


class Language(models.TextChoices):
    ENGLISH = "en", _("English")
    GERMAN = "de", _("German")
    FRENCH = "fr", _("French")
    SPANISH = "es", _("Spanish")


def follow(record: Record, field: str) -> Iterator[Record]:
    """Walk a foreign key to the same model. Two racing edits can store a cycle, so stop at one."""
    seen = set()
    while (record := getattr(record, field)) is not None and record.pk not in seen:
        seen.add(record.pk)
        yield record


def refuse_cycles(record: models.Model, *fields: str) -> None:
    cyclic = [field for field in fields if record in follow(record, field)]
    if cyclic:
        error = ValidationError(_("This choice leads back to the record itself."), code="cycle")
        raise ValidationError(dict.fromkeys(cyclic, error))


class Page(models.Model):
    parent = models.ForeignKey(
        "self",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="children",
        verbose_name=_("parent page"),
    )
    title = models.CharField(_("title"), max_length=200)
    slug = models.SlugField(_("slug"), max_length=200)
    language = models.CharField(
        _("language"), max_length=2, choices=Language, default=Language.ENGLISH.value
    )
    hidden = models.BooleanField(
        _("hidden"), default=False, help_text=_("Also hides every page below this one.")
    )
    seo_title = models.CharField(_("SEO title"), max_length=70, blank=True)
    description = models.CharField(_("description"), max_length=160, blank=True)
    translation_of = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="translations",
        verbose_name=_("translation of"),
    )

    class Meta:
        verbose_name = _("page")
        verbose_name_plural = _("pages")
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["translation_of", "language"], name="one_page_translation_per_language"
            ),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("content:page", args=[self.pk, self.slug or "page"])

    def clean(self) -> None:
        refuse_cycles(self, "parent", "translation_of")

    @property
    def text_language(self) -> str:
        return self.language

    def ancestors(self) -> list["Page"]:
        """From the top of the tree down to the parent."""
        return list(follow(self, "parent"))[::-1]

    def is_public(self) -> bool:
        return not any(page.hidden for page in [self, *self.ancestors()])


class Image(models.Model):
    file = models.ImageField(_("file"), upload_to="images", max_length=200, db_index=True)
    alt_text = models.CharField(_("alternative text"), max_length=250, blank=True)

    class Meta:
        verbose_name = _("image")
        verbose_name_plural = _("images")
        ordering = ["id"]

    def __str__(self) -> str:
        return PurePosixPath(self.file.name or "").name

    def is_public(self) -> bool:
        pages = Page.objects.filter(hidden=False, elements__image=self, elements__hidden=False)
        return any(page.is_public() for page in pages.iterator(chunk_size=100))


class ContentElement(models.Model):
    page = models.ForeignKey(Page, models.CASCADE, related_name="elements", verbose_name=_("page"))
    position = models.PositiveIntegerField(
        _("position"),
        null=True,
        blank=True,
        help_text=_("Leave empty to put the element at the end of its page."),
    )
    header = models.CharField(_("header"), max_length=200, blank=True)
    text = models.TextField(
        _("text"), blank=True, help_text=_("HTML. Scripts and styles are not shown to visitors.")
    )
    image = models.ForeignKey(
        Image,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="elements",
        verbose_name=_("image"),
    )
    hidden = models.BooleanField(_("hidden"), default=False)
    language = models.CharField(
        _("language"),
        max_length=2,
        choices=Language,
        blank=True,
        help_text=_("Leave empty to use the language of the page."),
    )
    translation_of = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="translations",
        verbose_name=_("translation of"),
    )

    class Meta:
        verbose_name = _("content element")
        verbose_name_plural = _("content elements")
        ordering = ["page_id", "position", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["translation_of", "language"], name="one_element_translation_per_language"
            ),
        ]

    def __str__(self) -> str:
        if name := self.header or self._opening_words():
            return name
        if self.pk is None:
            return gettext("New content element")
        return gettext("Content element %(id)s") % {"id": self.pk}

    def save(self, **options: Any) -> None:
        if self.position is None:
            others = ContentElement.objects.filter(page=self.page).exclude(pk=self.pk)
            self.position = others.aggregate(last=models.Max("position", default=0))["last"] + 1
            if options.get("update_fields"):
                options["update_fields"] = {*options["update_fields"], "position"}
        super().save(**options)

    def clean(self) -> None:
        refuse_cycles(self, "translation_of")

    @property
    def text_language(self) -> str:
        return self.language or self.page.language

    def _opening_words(self) -> str:
        import nh3

        return textwrap.shorten(
            html.unescape(nh3.clean(self.text[:1000], tags=set())), 60, placeholder="…"
        )
