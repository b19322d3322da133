from playwright.sync_api import expect

from approvals.api import approve
from tests.apps.shop.models import Product
from tests.conftest import fresh, signed_in_page
from tests.support.pages import url_of


def test_a_form_asks_before_it_overwrites_an_approval(
    chromium, live_server, editor, product, card, approver
):
    page = signed_in_page(chromium, live_server, editor)
    page.goto(url_of(Product, "change", product.pk))
    page.fill("[name=teaser]", "Mine.")
    approve(approver, card.run_id, card.digest)
    Product.objects.update(body="Theirs.")
    page.click("[name=_save]")
    expect(
        page.get_by_text("While this page was open, the saved value became “Solid oak.”.")
    ).to_be_visible()
    expect(page.locator("[name=teaser]")).to_have_value("Mine.")
    page.click("[name=_save]")
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert (fresh(product).teaser, fresh(product).body) == ("Mine.", "Theirs.")
