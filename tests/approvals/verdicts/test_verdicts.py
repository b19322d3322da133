from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.db import transaction
from django.utils import timezone

from agent_runtime.models import Run, ToolSetting
from agent_runtime.tools.registry import registry
from approvals import signals
from approvals.api import Refused, Why, approve, ask_for_changes, deny, pending, withdraw
from approvals.models import Verdict
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_user
from tests.fake_provider import call, error, text


def refusal(verdict, *args, **options):
    with pytest.raises(Refused) as refused:
        verdict(*args, **options)
    return refused.value


def test_a_card_shows_the_change_and_nothing_is_written_yet(card, product):
    (change,) = card.changes
    assert (change.pk, change.field) == (str(product.pk), "teaser")
    assert (change.before, change.after) == ("", "Solid oak.")
    assert fresh(product).teaser == ""


def test_approval_writes_as_the_requester_without_a_request(card, approver, editor, product, fake):
    verdict = approve(approver, card.run_id, card.digest)
    assert fresh(product).teaser == "Solid oak."
    assert (fresh(card).status, fresh(card).outcome) == ("completed", "applied")
    assert (verdict.approver_name, verdict.self_approved) == ("approver", False)
    entry = LogEntry.objects.get()
    assert entry.user == editor
    assert "approved by approver" in entry.change_message
    assert [event.kind for event in card.events.all()] == ["request", "suspended"]
    assert len(fake.requests) == 1


def test_an_approval_keeps_its_comment(card, approver):
    assert approve(approver, card.run_id, card.digest, comment=" Fine. ").comment == "Fine."


def test_a_second_verdict_says_who_decided(card, approver, superuser):
    approve(approver, card.run_id, card.digest)
    refused = refusal(deny, superuser, card.run_id, card.digest)
    assert refused.why == Why.GONE
    assert "approver" in str(refused)
    assert Verdict.objects.count() == 1


@pytest.mark.parametrize("digest", ["", "0" * 64, "\x00"])
def test_a_wrong_digest_decides_nothing(card, approver, digest):
    assert refusal(approve, approver, card.run_id, digest).why == Why.OUTDATED
    assert fresh(card).status == "waiting"


def test_denial_ends_the_run_and_keeps_what_was_proposed(card, approver, product):
    verdict = deny(approver, card.run_id, card.digest, " Too short. ")
    assert (fresh(card).outcome, fresh(card).explanation) == ("denied", "Too short.")
    assert verdict.proposed_changes[0].after == "Solid oak."
    assert fresh(product).teaser == ""


def test_an_edit_to_the_field_renews_the_card(card, approver, product):
    Product.objects.update(teaser="Mine.")
    assert refusal(approve, approver, card.run_id, card.digest).why == Why.OUTDATED
    assert fresh(product).teaser == "Mine."
    (renewed,) = pending(approver)
    assert renewed.changes[0].before == "Mine."
    assert refusal(approve, approver, card.run_id, card.digest).why == Why.OUTDATED
    approve(approver, renewed.run_id, renewed.digest)
    assert fresh(product).teaser == "Solid oak."


def test_an_edit_to_the_field_also_stops_an_edited_approval(card, approver, product):
    Product.objects.update(teaser="Mine.")
    refused = refusal(approve, approver, card.run_id, card.digest, edits={"teaser": "Theirs."})
    assert (refused.why, fresh(product).teaser) == (Why.OUTDATED, "Mine.")


def test_an_edit_to_another_field_survives(card, approver, product):
    Product.objects.update(title="Renamed")
    approve(approver, card.run_id, card.digest)
    assert (fresh(product).title, fresh(product).teaser) == ("Renamed", "Solid oak.")


def test_a_field_that_the_card_left_out_stays_out(fake, add_action, propose, product, approver):
    add_action(reads=["body"], writes=["title", "teaser"])
    fake.script(call(title=product.title, teaser="New."))
    run = propose(product, "job", only_empty=False)
    Product.objects.update(title="Renamed")
    approve(approver, run.pk, run.digest)
    assert (fresh(product).title, fresh(product).teaser) == ("Renamed", "New.")


def test_a_record_that_has_the_value_already_ends_the_run(card, approver):
    Product.objects.update(teaser="Solid oak.")
    assert refusal(approve, approver, card.run_id, card.digest).why == Why.ENDED
    assert fresh(card).outcome == "nothing-to-change"


def test_edit_and_approve_keeps_both_versions(card, approver, product):
    verdict = approve(approver, card.run_id, card.digest, edits={"teaser": " Oak.\r\nSolid. "})
    assert fresh(product).teaser == "Oak. Solid."
    assert (verdict.kind, fresh(card).outcome) == ("edited", "edited")
    assert verdict.proposed_changes[0].after == "Solid oak."
    assert verdict.stored_changes[0].after == "Oak. Solid."


@pytest.mark.parametrize(
    "edits",
    [
        {"teaser": "x" * 81},
        {"teaser": "Cheap oak."},
        {"teaser": "<script>a()</script>"},
        {"teaser": "a\x00b"},
        {"teaser": ""},
        {"title": "Other field"},
    ],
)
def test_an_edit_meets_the_same_checks(card, approver, configure, product, edits):
    configure(blocked_terms="cheap")
    assert refusal(approve, approver, card.run_id, card.digest, edits=edits).why == Why.INVALID
    assert (fresh(card).digest, fresh(product).teaser) == (card.digest, "")


def test_asking_for_changes_gives_a_new_card_of_the_same_run(card, approver, fake):
    fake.script(call(teaser="Oak for six."))
    ask_for_changes(approver, card.run_id, card.digest, "Say how many it seats.")
    (second,) = pending(approver)
    assert (second.run_id, second.changes[0].after) == (card.run_id, "Oak for six.")
    assert second.digest != card.digest
    assert "how many it seats" in fake.requests[1]["messages"][-1]["content"]


def test_the_round_limit_survives_resumes(fake, configure, propose, product, approver):
    configure(round_limit=2)
    fake.script(call(), call())
    run = propose(product)
    for _ in range(2):
        ask_for_changes(approver, run.pk, fresh(run).digest, "Again.")
    (card,) = pending(approver)
    assert ("round" in card.setback.lower(), len(fake.requests)) == (True, 2)


def test_the_root_limit_bounds_asking_for_changes(fake, configure, propose, product, approver):
    configure(root_token_limit=1000)
    fake.script(call(teaser="Oak.", usage=(800, 20)))
    run = propose(product)
    ask_for_changes(approver, run.pk, run.digest, "Again.")
    (card,) = pending(approver)
    assert (card.setback, len(fake.requests)) == ("The token limit is reached.", 1)


@pytest.mark.parametrize("comment", [" ", "x" * 2001, "Use sk-" + "a1B2" * 12])
def test_a_bad_comment_leaves_the_card(card, approver, comment):
    assert refusal(ask_for_changes, approver, card.run_id, card.digest, comment).why == Why.INVALID
    assert fresh(card).digest == card.digest


@pytest.mark.parametrize("answer", [text("Done."), error(400)])
def test_the_write_stands_whatever_the_closing_reply_does(
    card, approver, configure, fake, product, answer
):
    configure(closing_reply=True)
    fake.script(answer)
    approve(approver, card.run_id, card.digest)
    assert (fresh(card).outcome, fresh(card).is_live) == ("applied", False)
    assert (len(fake.requests), LogEntry.objects.count()) == (2, 1)
    assert "tools" not in fake.requests[1]


@pytest.mark.parametrize(
    ("verbs", "approves"), [(["view", "change"], False), (["view"], True), ([], True)]
)
def test_deciding_needs_the_permission_and_the_record_rights(card, verbs, approves):
    user = make_user("other", *verbs, approves=approves)
    for verdict in (approve, deny):
        assert refusal(verdict, user, card.run_id, card.digest).why == Why.NOT_PERMITTED
    assert (pending(user), fresh(card).digest) == ([], card.digest)


def test_the_approver_must_pass_the_gate(card, approver, editor, configuration):
    group = Group.objects.create(name="Shop")
    configuration.user_groups.add(group)
    editor.groups.add(group)
    assert refusal(approve, approver, card.run_id, card.digest).why == Why.NOT_PERMITTED


def test_a_field_that_is_read_only_for_the_approver(card, approver, product_admin, monkeypatch):
    def readonly(request, obj=None):
        return ["teaser"] if request.user == approver else []

    monkeypatch.setattr(product_admin, "get_readonly_fields", readonly)
    assert "teaser" in str(refusal(approve, approver, card.run_id, card.digest))


def test_a_hidden_record_looks_like_no_proposal(card, approver, product_admin, monkeypatch):
    def queryset(request):
        return Product.objects.none() if request.user == approver else Product.objects.all()

    monkeypatch.setattr(product_admin, "get_queryset", queryset)
    hidden = refusal(approve, approver, card.run_id, card.digest)
    assert str(hidden) == str(refusal(approve, approver, card.run_id + 1, card.digest))
    assert pending(approver) == []


def test_second_approver_binds_superusers_too(fake, configure, superuser, product, approver):
    run = start_batch(superuser, "write_teaser", Product, [product.pk]).runs.get()
    configure(second_approver=True)
    assert refusal(approve, superuser, run.pk, run.digest).why == Why.NOT_PERMITTED
    configure(second_approver=False)
    assert approve(superuser, run.pk, run.digest).self_approved


@pytest.mark.parametrize(
    "event",
    [
        lambda editor, card: Product.objects.all().delete(),
        lambda editor, card: ToolSetting.objects.update(enabled=False),
        lambda editor, card: registry.tools.pop("write_teaser"),
        lambda editor, card: type(editor).objects.filter(pk=editor.pk).update(is_active=False),
        lambda editor, card: editor.delete(),
        lambda editor, card: editor.user_permissions.filter(codename="change_product").delete(),
        lambda editor, card: card.configuration.delete(),
    ],
    ids=["record", "disabled", "removed", "inactive", "deleted", "rights", "configuration"],
)
def test_a_card_that_cannot_be_written_gets_a_clear_end(card, superuser, editor, add_tool, event):
    event(editor, card)
    assert refusal(approve, superuser, card.run_id, card.digest).why == Why.ENDED
    assert (fresh(card).outcome, bool(fresh(card).explanation)) == ("not-available", True)
    assert not Product.objects.exclude(teaser="").exists()


def test_a_failing_save_leaves_no_trace(card, approver, product, monkeypatch):
    save = Product.save

    def save_and_fail(self, **options):
        save(self, **options)
        raise RuntimeError("search index is down")

    monkeypatch.setattr(Product, "save", save_and_fail)
    assert refusal(approve, approver, card.run_id, card.digest).why == Why.FAILED
    assert (fresh(card).digest, fresh(product).teaser) == (card.digest, "")
    assert (Verdict.objects.count(), LogEntry.objects.count()) == (0, 0)


def test_only_the_requester_can_withdraw(card, editor, approver):
    assert refusal(withdraw, approver, card.run_id).why == Why.NOT_PERMITTED
    withdraw(editor, card.run_id)
    assert fresh(card).outcome == "withdrawn"
    assert refusal(withdraw, editor, card.run_id).why == Why.GONE
    assert "Withdrawn" in str(refusal(approve, approver, card.run_id, card.digest))


def test_a_proposal_expires_without_a_scheduled_sweep(card, approver):
    Run.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert "expired" in str(refusal(approve, approver, card.run_id, card.digest))
    assert pending(approver) == []
    assert fresh(card).outcome == "expired"


def test_the_audit_outlives_both_accounts(card, approver, editor):
    approve(approver, card.run_id, card.digest)
    approver.delete()
    editor.delete()
    verdict = Verdict.objects.get()
    assert (verdict.approver_name, verdict.run.requester_name) == ("approver", "editor")


@pytest.mark.django_db(transaction=True)
def test_signals_come_after_the_commit(fake, propose, product, approver):
    heard = []

    def listen(signal, run, **kwargs):
        heard.append((signal, transaction.get_autocommit()))
        raise RuntimeError("a receiver's fault changes nothing")

    expected = [signals.suspended, signals.decided, signals.applied]
    for signal in expected:
        signal.connect(listen)
    try:
        run = propose(product)
        approve(approver, run.pk, run.digest)
    finally:
        for signal in expected:
            signal.disconnect(listen)
    assert heard == [(signal, True) for signal in expected]
