"""The providers named in `AGENT_PROVIDERS`."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from agent_runtime.conf import settings
from agent_runtime.providers.base import Provider
from agent_runtime.providers.trust import TrustZone

DEFAULT_ALIAS = "default"


@dataclass(frozen=True)
class ProviderAlias:
    name: str
    trust_zone: TrustZone
    # The most requests in flight, and how many there are until the provider has shown its pace.
    concurrency: int
    initial_concurrency: int
    # Seconds, after which the provider counts as overloaded.
    timeout: float

    @cached_property
    def backend(self) -> Provider:
        entry = settings.PROVIDERS[self.name]
        backend: Provider = import_string(entry["BACKEND"])(**entry.get("OPTIONS", {}))
        return backend


@cache
def get_alias(name: str) -> ProviderAlias:
    if name not in settings.PROVIDERS:
        raise ImproperlyConfigured(f"AGENT_PROVIDERS has no alias {name!r}.")
    entry = settings.PROVIDERS[name]
    return ProviderAlias(
        name=name,
        # A loopback address can be a proxy to anywhere, so only the host can vouch for more.
        trust_zone=TrustZone(entry.get("TRUST_ZONE", TrustZone.EXTERNAL)),
        concurrency=entry.get("CONCURRENCY", 100),
        initial_concurrency=entry.get("INITIAL_CONCURRENCY", 20),
        timeout=entry.get("OPTIONS", {}).get("timeout", 120),
    )


@receiver(setting_changed)
def forget_aliases(*, setting: str, **kwargs: Any) -> None:
    if setting == "AGENT_PROVIDERS":
        get_alias.cache_clear()
