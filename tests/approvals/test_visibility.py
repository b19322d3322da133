import pytest
from django.contrib import admin

from agent_runtime.api import Access
from agent_runtime.models import Run
from approvals.visibility import visible_runs
from tests.apps.shop.models import Category
from tests.conftest import make_pages, make_products


@pytest.mark.parametrize("hook", ["get_queryset", "has_view_or_change_permission"])
def test_runs_follow_their_records_for_each_kind_of_key(approver, superuser, monkeypatch, hook):
    categories = [Category.objects.create(code=f"a/{n}_b", name="Oak") for n in range(3)]
    kinds = [make_pages(3), make_products(3), categories]
    runs = []
    for shown, hidden, deleted in kinds:
        model = type(shown)
        rules = {
            "get_queryset": lambda request, m=model, h=hidden: m.objects.exclude(pk=h.pk),
            "has_view_or_change_permission": lambda request, obj=None, h=hidden: obj != h,
        }
        monkeypatch.setattr(admin.site.get_model_admin(model), hook, rules[hook])
        runs += [
            Run.objects.create(
                host="admin",
                job="agent",
                subject_type=model._meta.label_lower,
                subject_id=record.pk,
            )
            for record in (shown, hidden, deleted)
        ]
        deleted.delete()

    def seen_by(user):
        return set(visible_runs(Access(user, "admin"), Run.objects.all()))

    assert seen_by(approver) == set(runs[::3])
    assert seen_by(superuser) == {*runs[::3], *runs[2::3]}
