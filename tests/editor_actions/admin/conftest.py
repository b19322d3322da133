import pytest


@pytest.fixture
def client(client, editor):
    client.force_login(editor)
    return client
