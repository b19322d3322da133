from django.contrib.auth import get_permission_codename
from django.core.paginator import Page as Listing
from django.core.paginator import Paginator
from django.db.models import Model, Q
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe

from editor_site.content.models import ContentElement, Image, Page

PAGES_PER_LISTING = 60


def may_preview(request: HttpRequest, model: type[Model]) -> bool:
    """As in the admin, the permission to change includes viewing."""
    return request.user.is_staff and any(
        request.user.has_perm(f"content.{get_permission_codename(action, model._meta)}")
        for action in ("view", "change")
    )


def visible_children(request: HttpRequest, parent: Page | None) -> Listing:  # type: ignore[type-arg]
    pages = Page.objects.filter(parent=parent, hidden=False)
    return Paginator(pages, PAGES_PER_LISTING).get_page(request.GET.get("page"))


def other_languages(page: Page) -> list[Page]:
    original = page.translation_of_id or page.pk
    versions = Page.objects.filter(Q(pk=original) | Q(translation_of=original)).exclude(pk=page.pk)
    return [version for version in versions if version.is_public()]


@require_safe
def index(request: HttpRequest) -> HttpResponse:
    return render(request, "content/index.html", {"children": visible_children(request, None)})


@require_safe
def page(request: HttpRequest, pk: int, slug: str) -> HttpResponse:
    page = get_object_or_404(Page, pk=pk)
    is_public = page.is_public()
    if not (is_public or may_preview(request, Page)):
        raise Http404
    if page.slug and slug != page.slug:
        return redirect(page)

    elements = page.elements.select_related("image")
    if not may_preview(request, ContentElement):
        elements = elements.filter(hidden=False) if is_public else elements.none()
    context = {
        "page": page,
        "is_public": is_public,
        "elements": elements,
        "children": visible_children(request, page),
        "other_languages": other_languages(page),
    }
    return render(request, "content/page.html", context)


@require_safe
@cache_control(private=True, max_age=60)
def image(request: HttpRequest, name: str) -> FileResponse:
    # PostgreSQL raises an error for a NUL instead of finding nothing.
    if "\0" in name:
        raise Http404
    for image in Image.objects.filter(file=name):
        if image.is_public() or may_preview(request, Image):
            try:
                return FileResponse(image.file.open())
            except FileNotFoundError as error:
                raise Http404 from error
    raise Http404
