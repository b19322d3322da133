"""Projects that differ from `startproject` in the ways that real ones do."""

from playwright.sync_api import expect

from tests.end_to_end.projects.main_job import LOGIN

CUSTOM = {
    "mysite/settings.py": """
INSTALLED_APPS += ["django_htmx"]
MIDDLEWARE += ["django_htmx.middleware.HtmxMiddleware"]
AUTH_USER_MODEL = "shop.Member"
DATABASES["default"]["ATOMIC_REQUESTS"] = True
""",
    "shop/models.py": """
from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin

class Member(AbstractBaseUser, PermissionsMixin):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)
    objects = BaseUserManager()
    USERNAME_FIELD = "email"
""",
    "shop/office.py": """
from django.contrib.admin import AdminSite

office = AdminSite(name="office")
""",
    "mysite/urls.py": """
from shop.office import office

urlpatterns = [path("office/", office.urls)]
""",
}
CUSTOM_ADMIN = """
from django.contrib import admin
from django.contrib.flatpages.admin import FlatPage, FlatPageAdmin
from editor_actions.admin import EditorActionsMixin
from shop.models import Product
from shop.office import office

@admin.register(Product, site=office)
class ProductAdmin(EditorActionsMixin, admin.ModelAdmin): ...

@admin.register(FlatPage, site=office)
class PageAdmin(EditorActionsMixin, FlatPageAdmin): ...
"""
UNFOLD = {"mysite/settings.py": 'INSTALLED_APPS.insert(0, "unfold")\n'}
UNFOLD_ADMIN = """
from django.contrib import admin
from editor_actions.admin import EditorActionsMixin
from shop.models import Product
from unfold.admin import ModelAdmin

@admin.register(Product)
class ProductAdmin(EditorActionsMixin, ModelAdmin):
    list_display = ["title", "teaser"]
"""


def test_own_user_model_own_admin_site_atomic_requests_and_htmx(project, provider):
    project.start(CUSTOM)
    project.follow_howto(provider.url, admin=CUSTOM_ADMIN)
    project.do_main_job()
    assert provider.count == 4


def test_under_unfold(project, provider, chromium):
    project.start(UNFOLD)
    project.follow_howto(provider.url, admin=UNFOLD_ADMIN)
    project.do_main_job("fill")
    server = [project.python, "manage.py", "runserver", "--noreload", "127.0.0.1:{port}"]
    with project.serving(*server) as address:
        page = chromium.new_page(base_url=address)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto("/admin/shop/product/")
        page.fill("[name=username]", LOGIN)
        page.fill("[name=password]", LOGIN)
        page.press("[name=password]", "Enter")
        page.check("#action-toggle")
        page.select_option("[name=action]", label="Write teaser")
        page.click("[name=index]")
        page.wait_for_selector("[name=start]")
        page.click("[name=start]")
        page.wait_for_selector("[name=start]", state="detached")
        page.goto("/admin/approvals/proposal/")
        page.get_by_role("button", name="Approve", exact=True).first.click()
        expect(page.get_by_role("button", name="Undo")).to_be_visible()
        page.goto("/admin/shop/product/")
        expect(page.locator(".field-teaser", has_text="Proposed")).to_have_count(1)
        assert errors == []
