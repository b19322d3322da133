"""Which host a stored name means."""

from django.contrib import admin
from django.contrib.admin.sites import all_sites
from django.db.models import Model

from agent_runtime.hosts.admin.host import AdminHost
from agent_runtime.hosts.base import Host

hosts: dict[str, Host] = {}


def register_host(host: Host) -> None:
    hosts[host.name] = host


def get_host(name: str) -> Host | None:
    """A registered host comes first: a custom admin site often shares the default one's name."""
    sites = (AdminHost(site) for site in all_sites if site.name == name)
    return hosts.get(name) or next(sites, None)


def host_name_for(model: type[Model] | None) -> str:
    """For callers that come through no host: the first that offers the model."""
    offering = (n for n, host in hosts.items() if model is None or model in host.subject_models())
    return next(offering, admin.site.name)


def all_subject_models() -> set[type[Model]]:
    return {model for host in hosts.values() for model in host.subject_models()}
