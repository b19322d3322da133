from django.contrib import admin
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from editor_actions.admin import EditorActionsMixin
from editor_site.content.models import ContentElement, Image, Page


class ContentAdmin(EditorActionsMixin, admin.ModelAdmin):  # type: ignore[type-arg]
    list_per_page = 100

    class Media:
        css = {"all": ["content/admin.css"]}

    # A column for `hidden` itself would mark every published record with a red cross.
    @admin.display(description=_("visible"), boolean=True, ordering="-hidden")
    def visible(self, record: Page | ContentElement) -> bool:
        return not record.hidden


@admin.register(Page)
class PageAdmin(ContentAdmin):
    fieldsets = [
        (None, {"fields": ["title", "slug", "parent", "hidden"]}),
        (_("Search engines"), {"fields": ["seo_title", "description"]}),
        (_("Translation"), {"fields": ["language", "translation_of"]}),
    ]
    prepopulated_fields = {"slug": ["title"]}
    autocomplete_fields = ["parent", "translation_of"]
    list_display = ["title", "description", "parent", "language", "visible", "id"]
    list_select_related = ["parent"]
    list_filter = [
        ("description", admin.EmptyFieldListFilter),
        ("seo_title", admin.EmptyFieldListFilter),
        "language",
        "hidden",
    ]
    search_fields = ["title", "slug", "seo_title", "description"]


@admin.register(ContentElement)
class ContentElementAdmin(ContentAdmin):
    fieldsets = [
        (None, {"fields": ["header", "text", "image"]}),
        (_("Placement"), {"fields": ["page", "position", "hidden"]}),
        (_("Translation"), {"fields": ["language", "translation_of"]}),
    ]
    autocomplete_fields = ["page", "image", "translation_of"]
    list_display = ["name", "page", "position", "image", "language", "visible", "id"]
    list_select_related = ["page", "image"]
    list_filter = ["hidden", ("image", admin.EmptyFieldListFilter), "page__language"]
    search_fields = ["header", "text", "page__title"]

    @admin.display(description=_("content element"), ordering="header")
    def name(self, element: ContentElement) -> str:
        return str(element)


@admin.register(Image)
class ImageAdmin(ContentAdmin):
    fields = ["file", "alt_text"]
    list_display = ["__str__", "preview", "alt_text", "id"]
    list_filter = [("alt_text", admin.EmptyFieldListFilter)]
    search_fields = ["file", "alt_text"]

    @admin.display(description=_("preview"))
    def preview(self, image: Image) -> str:
        if not image.file:
            return ""
        return format_html('<img class="preview" src="{}" alt="" loading="lazy">', image.file.url)
