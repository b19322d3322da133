"""The context size of a self-hosted server."""

from urllib.parse import urlsplit

import pytest

from agent_runtime.providers import OpenAIChat, contexts
from agent_runtime.providers.errors import Truncated
from agent_runtime.providers.messages import Message
from tests.agent_runtime.providers.samples import ask
from tests.fake_provider import FakeProvider, call

# About 10 tokens.
SENTENCE = "The glasshouse opens every day of the week. "


@pytest.mark.parametrize(
    ("path", "page", "size"),
    [
        ("/api/ps", {"models": [{"name": "small:latest", "context_length": 32768}]}, 32768),
        ("/api/ps", {"models": [{"name": "other", "context_length": 32768}]}, 4096),
        ("/props", {"default_generation_settings": {"n_ctx": 8192}}, 8192),
        ("/props", {"default_generation_settings": {"n_ctx": 0}}, None),
        ("/v1/models", {"data": [{"id": "small", "max_model_len": 20000}]}, 20000),
        ("/v1/models", {"data": [{"id": "small"}]}, None),
        ("/api/ps", ["something", "else"], None),
    ],
)
def test_the_server_is_asked(fake, path, page, size):
    fake.pages[path] = page
    assert OpenAIChat(base_url=fake.url).served_context("small") == size


def test_an_ollama_that_is_not_running_is_known_by_its_port(monkeypatch):
    with FakeProvider() as stopped:
        provider = OpenAIChat(base_url=stopped.url)
    assert provider.served_context("small") is None
    monkeypatch.setattr(contexts, "OLLAMA_PORT", urlsplit(stopped.url).port)
    assert provider.served_context("small") == 4096


@pytest.mark.parametrize("read", [2050, 4095, 4096])
def test_an_answer_to_part_of_the_request_is_refused_but_billed(provider, fake, read):
    fake.script(call(usage=(read, 20)))
    with pytest.raises(Truncated, match=f"only {read} tokens") as caught:
        provider.send(ask(Message(role="user", text=SENTENCE * 700)))
    assert caught.value.usage.input_tokens == read


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (SENTENCE * 400, 4096),
        ("温室每天开放。" * 1000, 4096),
        (SENTENCE * 700, 100),
        (SENTENCE * 700, 3000),
    ],
    ids=["as long as the context", "a thrifty vocabulary", "all cached", "half cached"],
)
def test_other_counts_pass(provider, fake, text, read):
    fake.script(call(usage=(read, 20)))
    assert provider.send(ask(Message(role="user", text=text))).message.calls
