"""Records of the ready site, and admins that restrict them."""

import json
from io import BytesIO

import pytest
from django.contrib import admin
from django.core.files.base import ContentFile
from PIL import Image as Pixels

from approvals.api import approve
from editor_actions.api import plan_batch
from editor_site.content.models import ContentElement, Image, Page
from tests.conftest import fresh


def png(name="rose.png"):
    data = BytesIO()
    Pixels.new("RGB", (8, 8), "red").save(data, "PNG")
    return ContentFile(data.getvalue(), name)


def make_page(title, **fields):
    return Page.objects.create(title=title, slug="slug", **fields)


def opening(fake, index=0):
    """The first user message of a request."""
    content = fake.requests[index]["messages"][1]["content"]
    if isinstance(content, list):
        content = next(part["text"] for part in content if part["type"] == "text")
    return json.loads(content)


def correction(fake):
    return fake.requests[-1]["messages"][-1]["content"]


@pytest.fixture
def home(db):
    return make_page("Home", description="All about the garden.")


@pytest.fixture
def about(db):
    return make_page("Über uns")


@pytest.fixture
def element(home):
    text = '<p>Come and <a href="/visit">see us</a> in the garden.</p>'
    return ContentElement.objects.create(page=home, header="Welcome", text=text)


@pytest.fixture
def image(db):
    return Image.objects.create(file=png())


@pytest.fixture
def accept(approver):
    def accept(run, **options):
        assert run.status == "waiting", run.explanation
        return approve(fresh(approver), run.pk, run.digest, **options)

    return accept


@pytest.fixture
def skip_reason(editor, fake):
    """Why a record is left out of the plan, which is before any spend."""

    def reason(record, action, **options):
        plan = plan_batch(fresh(editor), action, type(record), [record.pk], **options)
        (skipped,) = plan.skipped
        return skipped.reason

    return reason


@pytest.fixture
def patch_admin(monkeypatch):
    def patch(model, **attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(admin.site.get_model_admin(model), name, value)

    return patch


@pytest.fixture
def hide(patch_admin):
    """Leave a record out of its admin's queryset."""

    def hide(record):
        records = type(record).objects
        patch_admin(type(record), get_queryset=lambda request: records.exclude(pk=record.pk))

    return hide


@pytest.fixture
def forbid(patch_admin):
    """Deny one verb on one record, to everyone or to one user."""

    def forbid(verb, record, user=None):
        def has_permission(request, obj=None):
            return obj != record or user not in (None, request.user)

        hook = "view_or_change" if verb == "view" else verb
        patch_admin(type(record), **{f"has_{hook}_permission": has_permission})

    return forbid
