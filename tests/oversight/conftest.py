import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from approvals.api import approve


@pytest.fixture
def browse(db):
    """A signed-in client for the user, who first gains the named permissions."""

    def sign_in(user, *codenames):
        user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
        client = Client()
        client.force_login(user)
        return client

    return sign_in


@pytest.fixture
def boss(browse, superuser):
    return browse(superuser)


@pytest.fixture
def edited(card, approver):
    """The verdict that stored "Solid ash." where the card proposed "Solid oak."."""
    return approve(approver, card.run_id, card.digest, edits={"teaser": "Solid ash."})


@pytest.fixture
def hide_products(monkeypatch, product_admin):
    def hide(**lookup):
        listed = product_admin.model.objects.exclude(**lookup)
        monkeypatch.setattr(product_admin, "get_queryset", lambda request: listed.all())

    return hide
