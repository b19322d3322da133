from django.contrib import admin

from agent_runtime.admin.budgets import BudgetAdmin
from agent_runtime.admin.configurations import ConfigurationAdmin, LanguageModelAdmin
from agent_runtime.admin.pages import register_missing
from agent_runtime.models import Budget, Configuration, LanguageModel


def install(site: admin.AdminSite) -> None:
    register_missing(
        site,
        {Budget: BudgetAdmin, Configuration: ConfigurationAdmin, LanguageModel: LanguageModelAdmin},
    )


install(admin.site)
