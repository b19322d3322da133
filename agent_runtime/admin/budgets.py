from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.admin.money import CurrencyMixin
from agent_runtime.admin.pages import AnyAdmin
from agent_runtime.admin.stale_forms import StaleFormsMixin
from agent_runtime.budgets.allowances import UNITS
from agent_runtime.models import Budget
from agent_runtime.users import User

DAILY = tuple(f"daily_{unit}" for unit in UNITS)
MONTHLY = tuple(f"monthly_{unit}" for unit in UNITS)


class BudgetForm(forms.ModelForm):  # type: ignore[type-arg]
    # Typed, because a list would grow with the site and a search needs an admin for users.
    user = forms.CharField(
        label=_("User"),
        required=False,
        help_text=_("The name they sign in with. Limits left empty come from the default budget."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.user:
            self.initial["user"] = self.instance.user.get_username()

    def clean_user(self) -> User:
        name = self.cleaned_data["user"]
        try:
            return get_user_model()._default_manager.get_by_natural_key(name) if name else None
        except (ObjectDoesNotExist, ValueError) as error:
            raise forms.ValidationError(gettext("Nobody signs in with that name.")) from error


class BudgetAdmin(CurrencyMixin, StaleFormsMixin, AnyAdmin):
    form = BudgetForm
    list_display = ["holder", *DAILY, *MONTHLY]
    list_select_related = ["user", "configuration"]
    ordering = ["pk"]
    fieldsets = [
        (None, {"fields": ["user", "configuration"]}),
        (
            _("Per day"),
            {"fields": DAILY, "description": _("Empty sets no limit; 0 allows nothing.")},
        ),
        (_("Per month"), {"fields": MONTHLY}),
    ]

    @admin.display(description=_("applies to"))
    def holder(self, budget: Budget) -> str:
        if budget.configuration:
            return gettext("Configuration “%(name)s”") % {"name": budget.configuration}
        return str(budget)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # The page that deletes a user asks here too, and their own budget must not stop it.
        view = request.resolver_match.func if request.resolver_match else None
        asking = getattr(view, "model_admin", None)
        if obj and obj.user_id and asking and issubclass(asking.model, get_user_model()):
            return True
        return super().has_delete_permission(request, obj)
