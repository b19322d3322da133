from django.contrib.admin import AdminSite

from agent_runtime.admin.pages import register_missing
from agent_runtime.models import Meter, Run
from approvals.admin.audit import VerdictAdmin
from approvals.admin.runs import RunAdmin
from approvals.admin.usage import UsageAdmin
from approvals.models import Verdict


def install(site: AdminSite) -> None:
    register_missing(site, {Run: RunAdmin, Verdict: VerdictAdmin, Meter: UsageAdmin})
