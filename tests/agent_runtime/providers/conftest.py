import pytest

from agent_runtime.providers import Anthropic, OpenAIChat, OpenAIResponses
from tests.agent_runtime.providers.samples import KEY
from tests.fake_provider import FakeProvider


@pytest.fixture
def fake():
    with FakeProvider() as server:
        yield server


@pytest.fixture(params=[OpenAIChat, OpenAIResponses, Anthropic])
def backend(request):
    return request.param


@pytest.fixture
def provider(backend, fake):
    return backend(base_url=fake.url, api_key=KEY)
