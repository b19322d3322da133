import re
import time

import pytest
from django.contrib.auth.models import Permission
from django.core.files.base import ContentFile
from django.db import OperationalError, connection

from editor_site.content.models import Image, Page
from editor_site.content.samples import load_samples

pytestmark = pytest.mark.django_db


@pytest.fixture
def picture(media_folder):
    return Image.objects.create(file=ContentFile(b"pixels", name="fern.png"))


@pytest.fixture
def log_in(client, django_user_model):
    def log_in(*codenames, is_staff=True):
        user = django_user_model.objects.create_user("viewer", is_staff=is_staff)
        user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client.force_login(user)

    return log_in


def test_a_page_shows_its_metadata_and_visible_elements_in_order(client, new_page):
    page = new_page(seo_title="All about ferns", description='Shade & "spores"')
    page.elements.create(header="Second", position=2)
    page.elements.create(header="First", position=1)
    page.elements.create(header="Draft", hidden=True)
    html = client.get(page.get_absolute_url()).text
    assert "<title>All about ferns</title>" in html
    assert 'content="Shade &amp; &quot;spores&quot;"' in html
    assert re.findall("<h2>(.*)</h2>", html) == ["First", "Second"]


def test_element_html_is_sanitised(client, new_page):
    page = new_page()
    page.elements.create(
        header="<i>Spores</i>",
        text='<p onclick="a()"><em>Kept</em><script>b()</script><a href="javascript:c()">x</a>',
    )
    html = client.get(page.get_absolute_url()).text
    assert "<p><em>Kept</em>" in html
    assert not re.search("onclick|<script|javascript:|<i>", html)


def test_a_hidden_page_hides_everything_below_it(client, new_page):
    top = new_page("Secret", hidden=True)
    leaf = new_page(parent=new_page(parent=top))
    assert client.get(top.get_absolute_url()).status_code == 404
    assert client.get(leaf.get_absolute_url()).status_code == 404
    assert client.get(f"/pages/{top.pk}/guess/").status_code == 404
    assert "Secret" not in client.get("/").text


def test_only_public_translations_are_linked(client, new_page):
    page = new_page()
    new_page("Farne", translation_of=page, language="de")
    new_page("Helechos", translation_of=page, language="es", hidden=True)
    assert re.findall('hreflang="(..)"', client.get(page.get_absolute_url()).text) == ["de"]


def test_an_old_slug_redirects(client, new_page):
    page = new_page()
    assert client.get(f"/pages/{page.pk}/old/")["Location"] == page.get_absolute_url()


def test_long_lists_of_pages_are_split(client):
    Page.objects.bulk_create(Page(title=f"Page {n}", slug="page") for n in range(61))
    assert client.get("/").text.count("<li ") == 60
    assert client.get("/?page=2").text.count("<li ") == 1


@pytest.mark.parametrize("may_view_elements", [True, False])
def test_staff_preview_what_they_may_view(client, new_page, log_in, may_view_elements):
    page = new_page(hidden=True)
    page.elements.create(header="Spores")
    log_in("view_page", "view_contentelement" if may_view_elements else "")
    html = client.get(page.get_absolute_url()).text
    assert "Visitors cannot see this page" in html
    assert ("Spores" in html) is may_view_elements


@pytest.mark.parametrize("hidden", ["nothing", "element", "page", "parent"])
def test_an_image_is_public_only_through_a_visible_element(client, new_page, picture, hidden):
    page = new_page(parent=new_page(hidden=hidden == "parent"), hidden=hidden == "page")
    page.elements.create(header="Without the image")
    page.elements.create(image=picture, hidden=hidden == "element")
    response = client.get(picture.file.url)
    assert (response.getvalue() == b"pixels") is (hidden == "nothing")
    assert response.status_code == (200 if hidden == "nothing" else 404)


@pytest.mark.parametrize(
    ("codename", "is_staff", "served"),
    [("view_image", True, True), ("view_page", True, False), ("view_image", False, False)],
)
def test_an_unused_image_needs_permission(client, picture, log_in, codename, is_staff, served):
    log_in(codename, is_staff=is_staff)
    assert (client.get(picture.file.url).getvalue() == b"pixels") is served


@pytest.mark.parametrize("name", ["images/fern.png", "stray.txt", "../stray.txt", "a%00b"])
def test_only_existing_files_of_images_are_served(admin_client, picture, media_folder, name):
    (media_folder / picture.file.name).unlink()
    (media_folder / "stray.txt").write_text("private")
    (media_folder.parent / "stray.txt").write_text("private")
    assert admin_client.get(f"/media/{name}").status_code == 404


@pytest.mark.parametrize("path", ["/", "/admin/", "/admin/login/", "/health/", "/missing/"])
def test_every_response_has_a_strict_policy(client, path):
    policy = client.get(path)["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy


def test_health_follows_the_database(client):
    def refuse(*arguments):
        raise OperationalError("server closed the connection")

    assert client.get("/health/").json() == {"database": "ok"}
    with connection.execute_wrapper(refuse):
        response = client.get("/health/")
    assert (response.status_code, response.json()) == (503, {"database": "unavailable"})


def test_the_samples_are_valid_and_every_link_in_them_works(client, media_folder):
    load_samples()
    pages = Page.objects.all()
    for page in pages:
        page.full_clean()
        assert 1 <= page.elements.count() <= 3
    assert pages.filter(description="").count() > 30

    waiting, visited = {"/"}, set()
    while waiting:
        visited.add(path := waiting.pop())
        response = client.get(path)
        assert response.status_code == 200, path
        html = response.getvalue().decode("latin-1")
        waiting |= set(re.findall('"(/(?:pages|media)/[^"]+)"', html)) - visited
    assert visited >= {page.get_absolute_url() for page in pages.filter(hidden=False)}
    assert visited >= {image.file.url for image in Image.objects.exclude(elements=None)}


@pytest.mark.parametrize("tags", ["<div>", "<ul><li>", "<span><div></span>", "<b><div>"])
def test_deep_nesting_is_shown_quickly(client, new_page, tags):
    page = new_page()
    element = page.elements.create(text=tags * (400_000 // len(tags)) + "Spores")
    started = time.process_time()
    assert "Spores" in client.get(page.get_absolute_url()).text
    assert str(element)
    assert time.process_time() - started < 3


def test_long_html_with_omitted_end_tags_keeps_its_markup(client, new_page):
    page = new_page()
    page.elements.create(text="<ul>" + "<li><p><em>Fern</em><br>" * 1000)
    assert client.get(page.get_absolute_url()).text.count("<li><p><em>Fern</em>") == 1000
