"""The examples of the how-tos, as they are written."""

import pytest

from agent_runtime.api import run
from approvals.api import undo
from editor_actions.api import start_batch
from editor_actions.checks import check_actions
from tests.apps.shop.models import Category, Product
from tests.conftest import enable, fresh, make_products
from tests.fake_provider import call
from tests.support.content import correction
from tests.support.howto import blocks, howto


@pytest.fixture
def follow(add_tool):
    def follow(name):
        code = "\n".join(code for _, code in blocks(howto(name)))
        exec(code.replace("from shop.", "from tests.apps.shop."), {"__name__": __name__})
        assert check_actions() == []

    return follow


def test_the_field_action(fake, follow, propose, accept, product):
    follow("field-actions")
    enable("translate_product")
    fake.script(call(title_de="Tisch", body_de="<p>Aus Eiche.</p>"))
    accept(propose(product, "translate_product"))
    assert fresh(product).body_de == "<p>Aus Eiche.</p>"


def test_the_writing_tool(fake, follow, editor, approver, accept):
    follow("own-tool")
    enable("suggest_product")
    Category.objects.create(code="bare", name="Bare")
    Category.objects.create(code="oak", name="Oak", blurb="Solid oak.")
    fake.script(call(title="Stool"))
    batch = start_batch(editor, "suggest_product", Category, ["bare", "oak"], choices={"size": "s"})
    proposal = batch.runs.get()
    accept(proposal, edits={"title": "Oak stool"})
    assert list(Product.objects.values_list("title", "size", "category")) == [
        ("Oak stool", "s", "oak")
    ]
    undo(approver, proposal.pk)
    assert not Product.objects.exists()


@pytest.mark.parametrize("is_hidden", [False, True])
def test_the_read_tool(fake, follow, editor, hide, is_hidden):
    follow("own-tool")
    (product,) = make_products(1, sku="OAK-1")
    if is_hidden:
        hide(product)
    fake.script(call(sku="oak-1"))
    run(editor, "Which product is oak-1?", tools=["find_by_sku"])
    assert ("Table 0" in correction(fake)) is not is_hidden
