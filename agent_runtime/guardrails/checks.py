from collections.abc import Iterable
from functools import cache

from django.utils.module_loading import import_string
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.guardrails.credentials import find_credential
from agent_runtime.guardrails.terms import find_term
from agent_runtime.models import Configuration
from agent_runtime.models.states import Ended, Termination


class Guardrail:
    """Each method returns a reason to block the text, or ""."""

    def check_input(self, text: str, configuration: Configuration) -> str:
        """Judge text before it goes to a provider."""
        return ""

    def check_output(self, text: str, configuration: Configuration) -> str:
        """Judge a proposed value before it becomes a card or is written."""
        return ""


class Credentials(Guardrail):
    def check_input(self, text: str, configuration: Configuration) -> str:
        kind = find_credential(text)
        message = gettext("The text was not sent because it seems to hold a credential: %(kind)s.")
        return message % {"kind": kind} if kind else ""


class BlockedTerms(Guardrail):
    def check_output(self, text: str, configuration: Configuration) -> str:
        term = configuration.blocked_terms and find_term(text, configuration.blocked_terms)
        if not term:
            return ""
        return gettext("The proposal contains the blocked term “%(term)s”.") % {"term": term}


def guard_input(texts: Iterable[str], configuration: Configuration) -> None:
    _guard("check_input", texts, configuration)


def guard_output(texts: Iterable[str], configuration: Configuration) -> None:
    _guard("check_output", texts, configuration)


def _guard(check: str, texts: Iterable[str], configuration: Configuration) -> None:
    for text in filter(None, texts):
        for path in settings.GUARDRAILS:
            if reason := getattr(_guardrail(path), check)(text, configuration):
                raise Ended(Termination.BLOCKED, reason)


@cache
def _guardrail(path: str) -> Guardrail:
    guardrail: Guardrail = import_string(path)()
    return guardrail
