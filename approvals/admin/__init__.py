from django.contrib import admin

from agent_runtime.admin.pages import register_missing
from agent_runtime.models import Meter, Run
from approvals.admin.audit import VerdictAdmin
from approvals.admin.inbox import InboxAdmin
from approvals.admin.runs import RunAdmin
from approvals.admin.usage import UsageAdmin
from approvals.models import Proposal, Verdict


def install(site: admin.AdminSite) -> None:
    register_missing(
        site, {Proposal: InboxAdmin, Run: RunAdmin, Verdict: VerdictAdmin, Meter: UsageAdmin}
    )
    if site.index_template is None:
        site.index_template = "approvals/index.html"


install(admin.site)
