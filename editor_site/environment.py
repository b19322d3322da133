"""Turns environment variables into settings, and names the variable when one is wrong."""

import os
import secrets
import ssl
import stat
import tempfile
import zoneinfo
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

HIGHEST_PORT = 65535
PRIVATE_FILES = ("db.sqlite3*", "media", "secret_key")

# LLM_PROVIDER: the backend, and the address to use unless LLM_BASE_URL gives one.
PROVIDERS = {
    "offline": ("Offline", ""),
    "openai": ("OpenAIResponses", ""),
    "anthropic": ("Anthropic", ""),
    "openai-chat": ("OpenAIChat", ""),
    "ollama": ("OpenAIChat", "http://127.0.0.1:11434/v1"),
    "gemini": ("OpenAIChat", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "mistral": ("OpenAIChat", "https://api.mistral.ai/v1"),
    "openrouter": ("OpenAIChat", "https://openrouter.ai/api/v1"),
    "azure": ("OpenAIResponses", ""),
    "vllm": ("OpenAIChat", ""),
    "llama.cpp": ("OpenAIChat", "http://127.0.0.1:8080/v1"),
}
CLASS_NAMES = {"openaichat": "openai-chat", "openairesponses": "openai"}
# Azure's address is the customer's own, and vLLM's usual port is this site's.
WITHOUT_USUAL_ADDRESS = {"azure", "vllm"}
# These often serve one request at a time.
SELF_HOSTED = {"llama.cpp", "ollama", "vllm"}


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def number(name: str, default: int, highest: int = 1000) -> int:
    value = text(name, str(default))
    with suppress(ValueError):
        if 1 <= int(value) <= highest:
            return int(value)
    raise ImproperlyConfigured(f"{name} must be a number from 1 to {highest}, not {value!r}.")


def address(name: str, *schemes: str) -> SplitResult | None:
    if not text(name):
        return None
    with suppress(ValueError):
        parts = urlsplit(text(name))
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    # The value is left out because it may hold a password.
    beginnings = " or ".join(f"{scheme}://" for scheme in schemes)
    raise ImproperlyConfigured(f"{name} must be an address that starts with {beginnings}.")


def site_url() -> SplitResult | None:
    parts = address("SITE_URL", "https")
    if parts and (parts.path.strip("/") or parts.query or parts.fragment or parts.username):
        raise ImproperlyConfigured("SITE_URL must name only a host, as in https://cms.example.org.")
    return parts


def time_zone() -> str:
    name = text("TIME_ZONE", "UTC")
    try:
        return zoneinfo.ZoneInfo(name).key
    except (OSError, ValueError, zoneinfo.ZoneInfoNotFoundError) as error:
        raise ImproperlyConfigured(
            f"TIME_ZONE must be a name such as Europe/Berlin, not {name!r}."
        ) from error


def data_folder() -> Path:
    folder = Path(text("EDITOR_SITE_DATA", "data")).expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        keep_private(folder)
    except OSError as error:
        raise ImproperlyConfigured(
            f"EDITOR_SITE_DATA: cannot use {folder} as the data folder. {error.strerror}."
        ) from error
    return folder


def keep_private(folder: Path) -> None:
    """Close what other users can reach of ours. The folder may be shared, so its mode stays."""
    for pattern in PRIVATE_FILES:
        for path in folder.glob(pattern):
            # SQLite's journal files come and go.
            with suppress(FileNotFoundError):
                if (mode := path.stat().st_mode) & stat.S_IRWXO:
                    path.chmod(mode & stat.S_IRWXU)


def secret_key(folder: Path) -> str:
    path = folder / "secret_key"
    try:
        if not path.exists():
            # Linking a finished file means processes that start together all get the same key.
            with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as draft:
                draft.write(secrets.token_urlsafe(50).encode())
                with suppress(FileExistsError):
                    path.hardlink_to(draft.name)
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(
            f"EDITOR_SITE_DATA: cannot keep the secret key in {path}. {error.strerror}."
        ) from error


def database(folder: Path, pool_size: int) -> dict[str, Any]:
    config: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": folder / "db.sqlite3"}
    if url := text("DATABASE_URL"):
        try:
            config = dict(dj_database_url.parse(url, conn_health_checks=True))
        except ValueError as error:
            raise ImproperlyConfigured(f"DATABASE_URL: {error}") from None
    options: dict[str, Any] = {}
    if config["ENGINE"].endswith("sqlite3"):
        # A deferred transaction that turns into a write fails at once instead of waiting.
        options = {
            "init_command": "PRAGMA journal_mode=WAL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        }
    elif config["ENGINE"].endswith("postgresql"):
        if not find_spec("psycopg_pool"):
            raise ImproperlyConfigured(
                "DATABASE_URL names PostgreSQL, but its driver is missing. "
                "Install it with: pip install 'psycopg[binary,pool]'"
            )
        options = {"pool": {"min_size": 2, "max_size": pool_size, "timeout": 10}}
    return config | {"OPTIONS": options | config.get("OPTIONS", {})}


def provider_name() -> str:
    if name := text("LLM_PROVIDER").lower():
        return CLASS_NAMES.get(name, name)
    if text("LLM_BASE_URL"):
        return "openai-chat"
    if text("LLM_API_KEY") or text("LLM_MODEL"):
        raise ImproperlyConfigured(
            f"LLM_MODEL and LLM_API_KEY need LLM_PROVIDER, one of: {', '.join(PROVIDERS)}."
        )
    return "offline"


def provider() -> dict[str, Any]:
    name = provider_name()
    if name not in PROVIDERS:
        raise ImproperlyConfigured(
            f"LLM_PROVIDER must be one of: {', '.join(PROVIDERS)}. It is {name!r}."
        )
    backend, base_url = PROVIDERS[name]
    if given := address("LLM_BASE_URL", "http", "https"):
        if name == "azure" and not given.path.strip("/"):
            # The backend does this too, but knows Azure only by its own domains.
            given = given._replace(path="/openai/v1")
        elif name == "azure" and ("/deployments/" in given.path or "/chat/" in given.path):
            # Such an address serves only Chat Completions.
            backend = "OpenAIChat"
        base_url = given.geturl().rstrip("/")
    elif name in WITHOUT_USUAL_ADDRESS:
        raise ImproperlyConfigured(f"LLM_PROVIDER={name} needs its address in LLM_BASE_URL.")

    config: dict[str, Any] = {"BACKEND": f"agent_runtime.providers.{backend}"}
    if name != "offline":
        config["OPTIONS"] = {"api_key": text("LLM_API_KEY")}
        if base_url:
            config["OPTIONS"]["base_url"] = base_url
    if name in SELF_HOSTED:
        config["INITIAL_CONCURRENCY"] = 2
    if text("LLM_CONCURRENCY"):
        config["CONCURRENCY"] = number("LLM_CONCURRENCY", 1)
    return config


def broker_tls(broker: SplitResult) -> dict[str, Any] | None:
    """Left to itself, Celery accepts any certificate."""
    options: dict[str, dict[str, Any]] = {
        "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
        "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": broker.hostname},
    }
    return options.get(broker.scheme)


def mail_security() -> str:
    security = text("EMAIL_SECURITY", "starttls").lower()
    if security not in {"starttls", "tls", "none"}:
        raise ImproperlyConfigured(
            f"EMAIL_SECURITY must be starttls, tls or none, not {security!r}."
        )
    return security
