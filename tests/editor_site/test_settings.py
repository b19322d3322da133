import runpy
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import import_string

from editor_site import environment

LOCAL = "http://127.0.0.1:9000/v1"


@pytest.fixture
def load(data_folder, monkeypatch):
    def load(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return runpy.run_path(environment.__file__.replace("environment.py", "settings.py"))

    return load


def test_the_defaults_reach_no_other_host(load, data_folder):
    settings = load()
    assert settings["DEBUG"] is False
    assert settings["AGENT_USE_CELERY"] is False
    assert settings["AGENT_PROVIDERS"]["default"] == {"BACKEND": "agent_runtime.providers.Offline"}
    assert "dummy" in settings["EMAIL_BACKEND"]
    assert settings["DATABASES"]["default"]["NAME"] == data_folder / "db.sqlite3"
    assert settings["DATABASES"]["default"]["OPTIONS"]["transaction_mode"] == "IMMEDIATE"


def test_the_secret_key_is_private_and_lasts(load, data_folder):
    key = load()["SECRET_KEY"]
    assert len(key) >= 50
    assert load()["SECRET_KEY"] == key
    assert [path.name for path in data_folder.iterdir()] == ["secret_key"]
    assert stat.S_IMODE((data_folder / "secret_key").stat().st_mode) == 0o600
    assert load(SECRET_KEY="shared")["SECRET_KEY"] == "shared"


def test_existing_data_is_closed_to_other_users(load, data_folder):
    (data_folder / "media").mkdir(parents=True)
    for name in ("db.sqlite3", "db.sqlite3-wal", "notes"):
        (data_folder / name).touch()
    for path in data_folder.iterdir():
        path.chmod(0o755)
    load()
    assert [path.name for path in data_folder.iterdir() if path.stat().st_mode & 0o077] == ["notes"]


def test_simultaneous_starts_agree_on_one_key(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(environment.secret_key, [tmp_path] * 16))) == 1


def test_an_unusable_data_folder_is_named(load, data_folder):
    data_folder.write_text("a file")
    with pytest.raises(ImproperlyConfigured, match="EDITOR_SITE_DATA: cannot use"):
        load()


def test_an_unreadable_key_is_named(load, data_folder):
    (data_folder / "secret_key").mkdir(parents=True)
    with pytest.raises(ImproperlyConfigured, match="cannot keep the secret key"):
        load()


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        (" OpenAI ", "OpenAIResponses"),
        ("OpenAIResponses", "OpenAIResponses"),
        ("Anthropic", "Anthropic"),
        *[(name, "OpenAIChat") for name in ["", "OpenAIChat", "openai-chat", "Gemini"]],
        ("azure", "OpenAIResponses"),
    ],
)
def test_the_provider_comes_from_the_variables(load, name, backend):
    settings = load(
        LLM_PROVIDER=name, LLM_BASE_URL=f"{LOCAL}/", LLM_API_KEY="key\n", LLM_CONCURRENCY="4"
    )
    assert settings["AGENT_PROVIDERS"]["default"] == {
        "BACKEND": f"agent_runtime.providers.{backend}",
        "OPTIONS": {"base_url": LOCAL, "api_key": "key"},
        "CONCURRENCY": 4,
    }


@pytest.mark.parametrize("name", ["ollama", "gemini", "mistral", "openrouter", "llama.cpp"])
def test_a_compatible_provider_has_its_own_address(load, name):
    config = load(LLM_PROVIDER=name)["AGENT_PROVIDERS"]["default"]
    assert "openai.com" not in config["OPTIONS"]["base_url"]
    assert import_string(config["BACKEND"])(**config["OPTIONS"]).is_language_model


@pytest.mark.parametrize("name", ["ollama", "llama.cpp", "vLLM"])
def test_a_self_hosted_server_starts_with_few_requests(load, name):
    config = load(LLM_PROVIDER=name, LLM_BASE_URL=LOCAL)["AGENT_PROVIDERS"]["default"]
    assert config["INITIAL_CONCURRENCY"] == 2


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/", "/openai/v1/responses"),
        ("/openai/v1/", "/openai/v1/responses"),
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions"),
    ],
)
def test_azure_is_asked_in_a_format_that_its_address_serves(load, given, path):
    host = "https://gateway.example"
    config = load(LLM_PROVIDER="azure", LLM_BASE_URL=host + given)["AGENT_PROVIDERS"]["default"]
    assert import_string(config["BACKEND"])(**config["OPTIONS"]).address == host + path


def test_offline_ignores_a_leftover_key(load):
    config = load(LLM_PROVIDER="Offline", LLM_API_KEY="key")["AGENT_PROVIDERS"]["default"]
    assert "OPTIONS" not in config


def test_postgresql_has_a_connection_for_each_web_thread(load):
    settings = load(
        DATABASE_URL="postgres://127.0.0.1/site?sslmode=require",
        WEB_THREADS="20",
        WORKER_CONCURRENCY="80",
    )
    database = settings["DATABASES"]["default"]
    assert database["CONN_HEALTH_CHECKS"] is True
    assert database["OPTIONS"]["sslmode"] == "require"
    assert database["OPTIONS"]["pool"]["max_size"] == 20


def test_a_missing_postgresql_driver_is_named(load, monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda name: None)
    with pytest.raises(ImproperlyConfigured, match="pip install"):
        load(DATABASE_URL="postgres://127.0.0.1/site")


def test_a_broker_switches_celery_on(load):
    assert load(CELERY_BROKER_URL="amqp://127.0.0.1//")["AGENT_USE_CELERY"] is True


def test_mail_is_encrypted_unless_told_otherwise(load):
    settings = load(EMAIL_HOST="127.0.0.1")
    assert "smtp" in settings["EMAIL_BACKEND"]
    assert (settings["EMAIL_PORT"], settings["EMAIL_USE_TLS"]) == (587, True)
    settings = load(EMAIL_SECURITY="TLS")
    assert (settings["EMAIL_PORT"], settings["EMAIL_USE_SSL"]) == (465, True)


def test_the_site_address_is_used_in_links(load):
    settings = load(SITE_URL="https://CMS.example.org/")
    assert settings["APPROVALS_SITE_URL"] == "https://cms.example.org"
    assert "cms.example.org" in settings["ALLOWED_HOSTS"]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PORT": "http"}, "PORT must be a number"),
        ({"PORT": "70000"}, "PORT must be a number"),
        ({"LLM_CONCURRENCY": "0"}, "LLM_CONCURRENCY must be a number"),
        ({"LLM_PROVIDER": "other"}, "LLM_PROVIDER must be one of: offline, openai"),
        ({"LLM_PROVIDER": "azure"}, "needs its address in LLM_BASE_URL"),
        ({"LLM_API_KEY": "hunter2"}, "need LLM_PROVIDER"),
        ({"LLM_BASE_URL": "localhost:11434"}, "LLM_BASE_URL must be an address"),
        ({"CELERY_BROKER_URL": "redis://:hunter2@127.0.0.1:x"}, "CELERY_BROKER_URL must be"),
        ({"DATABASE_URL": "other://me:hunter2@127.0.0.1/site"}, "DATABASE_URL: .*other"),
        ({"SITE_URL": "http://cms.example.org"}, "starts with https://"),
        ({"SITE_URL": "https://example.org/cms"}, "only a host"),
        ({"TIME_ZONE": "Europe/Atlantis"}, "TIME_ZONE must be"),
        ({"EMAIL_HOST": "127.0.0.1", "EMAIL_SECURITY": "yes"}, "EMAIL_SECURITY must be"),
    ],
)
def test_a_wrong_variable_is_named_without_its_secret(load, variables, message):
    with pytest.raises(ImproperlyConfigured, match=message) as refusal:
        load(**variables)
    assert "hunter2" not in str(refusal.value)
