"""Tell from a provider's error what went wrong, and whether another attempt can help."""

import math
import re
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

from django.utils.translation import gettext as _

from agent_runtime.providers import wire
from agent_runtime.providers.errors import (
    AccountError,
    BrokenReply,
    ProviderError,
    RateLimited,
    Rejected,
    Unavailable,
)
from agent_runtime.providers.transport import Response

MAX_DETAIL_LENGTH = 300
MAX_RETRY_AFTER = 24 * 60 * 60

# Gemini words a passing rate limit like an exhausted quota, so a 429 is judged by its codes.
QUOTA_CODES = re.compile(
    r"insufficient_quota|credit_balance|spend_limit|usage_limit|billing_|PerDay"
)
QUOTA_WORDS = re.compile(r"credit balance|API usage limits", re.IGNORECASE)
KEY_WORDS = re.compile(r"API key (not valid|expired)|(incorrect|valid) API key", re.IGNORECASE)
MODEL_CODES = re.compile(r"model_not_found|invalid_model")
FILTER_CODES = re.compile(r"content_filter|content_policy|bio_policy")
NO_VISION_WORDS = re.compile(r"image input is not supported", re.IGNORECASE)


class Failure:
    """An error status, or an error in the body of an HTTP 200."""

    def __init__(self, response: Response, document: Any, redact: Callable[[str], str]) -> None:
        error = _error_in(response, document)
        cause = _cause_of(error)
        self._details = _objects(error.get("details")) + _objects(cause.get("details"))
        violations = [each for part in self._details for each in _objects(part.get("violations"))]
        codes = [each.get(name) for each in (error, cause) for name in ("type", "code", "param")]
        codes += [part.get("error_code") for part in self._details]
        codes += [violation.get("quotaId") for violation in violations]
        self._codes = " ".join(code for code in codes if isinstance(code, str))
        self._headers = response.headers
        self._was_accepted = response.status == 200
        self._status = response.status
        if self._was_accepted and error.get("code") in range(400, 600):
            self._status = error["code"]
        said = (each.get("message") or each.get("detail") for each in (error, cause))
        self._words = ": ".join(str(words) for words in said if words) or self._codes
        # Redacted before it is shortened, or half a key could remain.
        words = " ".join(redact(self._words.replace("\0", "")).split())
        self.detail = f"HTTP {self._status}: {words[:MAX_DETAIL_LENGTH]}".removesuffix(": ")

    @property
    def is_content_filter(self) -> bool:
        flagged = self._status == 403 and "flagged" in self._words
        return flagged or bool(FILTER_CODES.search(self._codes))

    def blames(self, words: str) -> bool:
        """Whether the request was refused for something that this pattern names."""
        mentioned = re.search(words, f"{self._codes} {self._words}", re.IGNORECASE)
        # OpenRouter answers 404 when none of a model's hosts takes a parameter.
        return self._status in {400, 404, 422} and bool(mentioned)

    def as_error(self) -> ProviderError:
        facts = {"detail": self.detail}
        if problem := self._account_problem():
            return AccountError(problem % facts)
        if self._is_passing():
            is_limit = self._status == 429 or "rate_limit" in self._codes
            return (RateLimited if is_limit else Unavailable)(
                _("The provider is busy or unavailable (%(detail)s).") % facts,
                retry_after=self._retry_after(),
            )
        if self._was_accepted and self._status not in range(400, 500):
            return BrokenReply(_("The provider failed while answering (%(detail)s).") % facts)
        return Rejected(_("The provider rejected the request (%(detail)s).") % facts)

    def _account_problem(self) -> str | None:
        status = self._status
        if status == 402 or QUOTA_CODES.search(self._codes) or self._says(QUOTA_WORDS):
            return _("The provider’s quota or credit is used up (%(detail)s).")
        if status in {401, 403} or self._says(KEY_WORDS):
            return _("The provider did not accept the API key (%(detail)s).")
        if status in {404, 405} or MODEL_CODES.search(self._codes):
            return _("The provider does not know this model or address (%(detail)s).")
        if status in range(300, 400):
            return _("The provider’s address redirects elsewhere. Correct it (%(detail)s).")
        return None

    def _says(self, words: re.Pattern[str]) -> bool:
        return self._status == 400 and bool(words.search(self._words))

    def _is_passing(self) -> bool:
        if (advice := self._headers.get("x-should-retry")) in {"true", "false"}:
            return bool(advice == "true")
        if self._status in {408, 409, 429} or "rate_limit" in self._codes:
            return True
        # llama.cpp answers 500 to an image that the model cannot see.
        return self._status >= 500 and not (
            self._was_accepted or NO_VISION_WORDS.search(self._words)
        )

    def _retry_after(self) -> float | None:
        readings: list[Callable[[], float]] = [
            lambda: float(self._headers["retry-after-ms"]) / 1000,
            lambda: float(self._headers["retry-after"]),
            lambda: parsedate_to_datetime(self._headers["retry-after"]).timestamp() - time.time(),
            self._retry_delay,
        ]
        for read in readings:
            try:
                seconds = read()
            except (KeyError, ValueError, OverflowError):
                continue
            if math.isfinite(seconds):
                return min(max(seconds, 0), MAX_RETRY_AFTER)
        return None

    def _retry_delay(self) -> float:
        """Gemini gives its wait in the body, as in "36s"."""
        delays = (part["retryDelay"] for part in self._details if "retryDelay" in part)
        return float(str(next(delays, "")).removesuffix("s"))


def _error_in(response: Response, document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        is_plain = response.headers.get("content-type", "").startswith("text/plain")
        return {"message": response.text if is_plain else ""}
    return _unwrapped(document)


def _cause_of(error: dict[str, Any]) -> dict[str, Any]:
    """OpenRouter passes on the error of the model's host, as JSON source or as words."""
    raw = next((each.get("raw") for each in _objects(error.get("metadata"))), None)
    documents = _objects(wire.load(raw) if isinstance(raw, str) else raw)
    return _unwrapped(documents[0]) if documents else {"message": raw}


def _unwrapped(document: dict[str, Any]) -> dict[str, Any]:
    error = document.get("error") or document
    return error if isinstance(error, dict) else {"message": error}


def _objects(value: Any) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]
