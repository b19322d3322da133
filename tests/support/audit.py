"""Reading the audit and the run pages."""

import csv
import io

import pytest
from django.contrib.auth.models import Permission
from django.test import Client

from approvals.api import approve
from tests.conftest import make_pages
from tests.fake_provider import call

AUDIT = "/admin/approvals/verdict/"
RUNS = "/admin/agent_runtime/run/"


def page_of(run_id):
    return f"{RUNS}{run_id}/change/"


def exported(client, query=""):
    response = client.get(f"{AUDIT}export/{query}")
    content = response.getvalue().decode()
    assert response.streaming
    assert content.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(content[1:], newline="")))


def history_of(client, run_id):
    """All that the run's page, the audit and the export tell."""
    pages = (client.get(address).text for address in (page_of(run_id), AUDIT))
    return "".join(pages) + str(exported(client))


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
def drafted(fake, propose, approver):
    """The verdict that added the hidden page "Wild bees" below "Page 0"."""
    fake.script(call(title="Wild bees", description="They nest in sand."))
    run = propose(make_pages(1)[0], "create_page_draft")
    return approve(approver, run.pk, run.digest)


@pytest.fixture
def hide_products(monkeypatch, product_admin):
    def hide(**lookup):
        listed = product_admin.model.objects.exclude(**lookup)
        monkeypatch.setattr(product_admin, "get_queryset", lambda request: listed.all())

    return hide
