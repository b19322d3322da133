"""The places where people edit records, and a user's rights there."""

from agent_runtime.hosts.access import Access
from agent_runtime.hosts.admin.edit import around_saving
from agent_runtime.hosts.admin.host import AdminHost, OffersActions
from agent_runtime.hosts.admin.layouts import never_shows
from agent_runtime.hosts.base import Edit, Host, HostModel, Problem
from agent_runtime.hosts.registry import all_subject_models, get_host, hosts, register_host

__all__ = [
    "Access",
    "AdminHost",
    "Edit",
    "Host",
    "HostModel",
    "OffersActions",
    "Problem",
    "all_subject_models",
    "around_saving",
    "get_host",
    "hosts",
    "never_shows",
    "register_host",
]
