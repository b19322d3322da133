import pytest

from editor_actions import checks
from editor_actions.api import EditorAction, FieldAction
from tests.apps.shop.models import Product, SaleProduct

FINE = {"reads": ["title"], "writes": ["teaser"]}


def only_message():
    (message,) = checks.check_actions()
    assert message.hint
    return f"{message.id} {message.msg}"


def test_the_site_and_the_shop_pass():
    assert checks.check_actions() == []


def test_a_missing_app(monkeypatch):
    monkeypatch.setattr(checks, "APPS", ["approvals", "absent"])
    assert only_message() == "editor_actions.E001 The app 'absent' is not installed."


def test_a_broken_declaration(add_action):
    add_action(**FINE, label=" ")
    assert only_message().startswith("editor_actions.W001")


def test_a_subject_that_the_tool_cannot_bind(add_action):
    action = EditorAction(label="Job", description="", subjects=["shop.Category"])
    add_action(**FINE).editor_action = lambda: action
    assert only_message().startswith("editor_actions.E002")


def test_an_admin_without_the_mixin(add_action):
    add_action(model="auth.Group", reads=["name"], writes=["name"])
    assert only_message().startswith("editor_actions.W002")


def test_an_unknown_model_is_left_to_the_runtimes_check(add_action):
    add_action(**FINE, model="shop.Nothing")
    assert checks.check_actions() == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"reads": ["titel"]}, "no field 'titel'"),
        ({"reads": ["title__name"]}, "no field"),
        ({"reads": ["category__nome"]}, "no field"),
        ({"html": ["bodi"]}, "no field"),
        ({"writes": []}, "writes no field"),
        ({"writes": ["category"]}, "is not a text"),
        ({"writes": ["category__name"]}, "is not a text"),
        ({"writes": ["photo"]}, "is not a text"),
        ({"model": "shop.Category", "reads": ["name"], "writes": ["code"]}, "is not a text"),
    ],
)
def test_a_wrong_field(add_action, fields, words):
    add_action(**FINE | fields)
    assert only_message().startswith("editor_actions.E003")
    assert words in only_message()


def test_a_password(add_action):
    add_action(model="auth.User", reads=["password"], writes=["first_name"])
    assert "must not go to a language model" in checks.check_actions()[-1].msg


def test_a_field_that_the_admin_does_not_show(add_action, patch_admin):
    patch_admin(Product, exclude=["sku"])
    patch_admin(SaleProduct, exclude=["sku"])
    add_action(reads=["sku"], writes=["teaser"])
    assert only_message().startswith("editor_actions.E004")


def test_a_string_in_place_of_a_list():
    with pytest.raises(TypeError, match="lists of field names"):
        FieldAction(
            name="a", label="A", description="", model=Product, instruction="", reads="a", writes=[]
        )
