"""Whose fault it is when the admin would not save, and what a write may refer to."""

import pytest
from django import forms

from agent_runtime.api import Write
from approvals.api import Refused, Why, approve, undo
from tests.apps.shop.models import Category, Notice, Tag
from tests.conftest import fresh, make_products
from tests.fake_provider import call


@pytest.fixture
def notice(fake, add_action):
    add_action(model=Notice, reads=["title"], writes=["summary"])
    fake.answer = call(summary="We open at nine.")
    return Notice.objects.create(title="Opening hours")


@pytest.fixture
def shelf(db):
    return Category.objects.create(code="shelf", name="Shelves")


@pytest.fixture
def writing(add_action, fake):
    """Declare the action "job" for categories, with these writes."""

    def declare(writes):
        action = add_action(model=Category, reads=["name"], writes=["blurb"])
        action.propose = lambda context, arguments: writes(context.subject)

    return declare


def test_a_required_relation_that_is_empty_blocks_before_any_spend(
    notice, patch_admin, skip_reason, propose
):
    class Tagged(forms.ModelForm):
        tags = forms.ModelMultipleChoiceField(Tag.objects.all())

    patch_admin(Notice, form=Tagged)
    assert "cannot be saved as it is" in skip_reason(notice, "job")
    notice.tags.create(name="hours")
    assert propose(notice, "job").outcome == "waiting"


def test_a_form_that_relies_on_the_missing_value_does_not_block(notice, patch_admin, propose):
    class Summarised(forms.ModelForm):
        summary = forms.CharField()

        def clean(self):
            if self.cleaned_data["summary"] == self.cleaned_data["title"]:
                raise forms.ValidationError("Say something new.")

    patch_admin(Notice, form=Summarised)
    assert propose(notice, "job").outcome == "waiting"


def test_undo_is_not_altered_by_what_cleaning_fills_in(notice, propose, approver):
    Notice.objects.update(status="live")
    run = propose(notice, "job")
    approve(approver, run.pk, run.digest)
    assert fresh(notice).live_at is not None
    undo(approver, run.pk)
    assert (fresh(notice).summary, fresh(notice).live_at) == (None, None)


def test_a_write_cannot_point_at_a_record_that_the_requester_does_not_see(
    fake, add_action, product, shelf, propose, hide
):
    action = add_action(reads=["title"], writes=["teaser"])
    action.propose = lambda context, arguments: [Write(context.subject, {"category": shelf})]
    hide(shelf)
    run = propose(product, "job")
    assert (run.outcome, run.changes) == ("not-available", [])


def test_an_approver_must_see_every_record_that_is_written(
    writing, shelf, propose, approver, forbid
):
    (product,) = make_products(1, category=shelf)
    writing(lambda subject: [Write(product, {"teaser": "Solid oak."})])
    run = propose(shelf, "job")
    forbid("view", product, approver)
    with pytest.raises(Refused) as refusal:
        approve(approver, run.pk, run.digest)
    assert refusal.value.why == Why.NOT_PERMITTED
    assert (fresh(run).outcome, fresh(product).teaser) == ("waiting", "")


def test_nothing_is_written_to_a_record_that_the_requester_no_longer_sees(
    writing, shelf, propose, editor, approver, forbid
):
    (product,) = make_products(1, category=shelf)
    writing(lambda subject: [Write(product, {"teaser": "Solid oak."})])
    run = propose(shelf, "job")
    forbid("view", product, editor)
    with pytest.raises(Refused):
        approve(approver, run.pk, run.digest)
    assert (fresh(run).outcome, fresh(product).teaser) == ("not-available", "")
