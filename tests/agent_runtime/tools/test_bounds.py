"""What a tool cannot get past, however it is written."""

import pytest
from django.contrib.auth.backends import BaseBackend
from django.db import router

from agent_runtime.api import Write
from agent_runtime.checks import check_runtime
from approvals.api import Refused, approve
from editor_actions.api import start_batch
from tests.apps.shop.models import Category, Product
from tests.conftest import fresh, make_products, make_user


@pytest.mark.parametrize("kind", ["sibling", "new", "parent"])
def test_a_tool_cannot_write_an_unlinked_record(fake, add_action, propose, caplog, kind):
    category = Category.objects.create(code="a", name="A")
    product, sibling = make_products(2, category=category)
    write = {
        "sibling": Write(sibling, {"teaser": "x"}),
        "new": Write(Product(), {"title": "x"}),
        "parent": Write(category, {"name": "x"}),
    }[kind]
    add_action(reads=["title"], writes=["teaser"]).propose = lambda context, arguments: [write]
    assert propose(product, "job").outcome == "failed"
    assert "without a link to its subject" in caplog.text


class FirstTableOnly(BaseBackend):
    def has_perm(self, user, perm, obj=None):
        return getattr(obj, "title", "") == "Table 0"


def test_an_object_permission_is_enough_and_is_needed(fake, settings, patch_admin):
    settings.AUTHENTICATION_BACKENDS = [
        *settings.AUTHENTICATION_BACKENDS,
        f"{__name__}.FirstTableOnly",
    ]
    patch_admin(
        Product,
        has_change_permission=lambda request, obj=None: request.user.has_perm("shop.change", obj),
    )
    own, other = make_products(2)
    user = make_user("owner", approves=True)
    run = start_batch(user, "write_teaser", Product, [own.pk, other.pk]).runs.get()
    approve(user, run.pk, run.digest)
    assert (fresh(own).teaser, fresh(other).teaser) == ("Proposed", "")


class ShopElsewhere:
    def db_for_write(self, model, **hints):
        return "other" if model is Product else None


def test_another_database_fails_the_check_and_the_write(card, approver, product, monkeypatch):
    monkeypatch.setattr(router, "routers", [ShopElsewhere()])
    assert [message.id for message in check_runtime()] == ["agent_runtime.E007"]
    with pytest.raises(Refused):
        approve(approver, card.run_id, card.digest)
    assert fresh(product).teaser == ""
