"""Where requests go, and the credentials that go with them."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import unquote

import httpx
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

# Shorter credentials are hidden only as whole words, or the key "x" would garble every message.
DISTINCTIVE_LENGTH = 8


class Endpoint:
    @sensitive_variables()
    def __init__(
        self, url: httpx.URL, headers: Mapping[str, str], *, public_headers: Mapping[str, str]
    ) -> None:
        """Any of `headers`, and the login and query of `url`, may be a credential."""
        given = {name.strip().lower(): value.strip() for name, value in headers.items()}
        for name, value in given.items():
            if not (value.isascii() and value.isprintable()):
                raise ImproperlyConfigured(
                    _("The API key or the header “%(name)s” holds a character that cannot be sent.")
                    % {"name": name}
                )
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            given.setdefault("authorization", f"Basic {login}")
        self.url = url.copy_with(userinfo=b"")
        # Safe to show.
        self.address = str(self.url.copy_with(query=None))
        self.headers = {
            "user-agent": "django-editor-actions",
            **public_headers,
            **given,
            "content-type": "application/json",
            # Nothing is ever decompressed, so a small body cannot unfold into a huge one.
            "accept-encoding": "identity",
        }
        encoded = [pair.rpartition("=")[2] for pair in url.query.decode().split("&")]
        encoded += url.userinfo.decode().split(":")
        secrets = {
            *encoded,
            *map(unquote, encoded),
            *(re.sub(r"^(Bearer|Basic) +", "", value) for value in given.values()),
        }
        self._secrets = [
            re.escape(each) if len(each) >= DISTINCTIVE_LENGTH else rf"\b{re.escape(each)}\b"
            for each in sorted(secrets - {""}, key=len, reverse=True)
        ]

    def redact(self, text: str) -> str:
        return re.sub("|".join(self._secrets), "***", text) if self._secrets else text


@sensitive_variables()
def parse_base_url(base_url: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in {"http", "https"} or not url.host:
        # The value is not quoted, because it may hold a password.
        raise ImproperlyConfigured(
            _("The provider’s base_url must be an address that starts with http:// or https://.")
        )
    return url
