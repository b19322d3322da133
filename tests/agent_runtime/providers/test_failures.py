"""What every adapter does when a provider fails."""

import gzip
import time
import tracemalloc
from email.utils import formatdate

import pytest

from agent_runtime.providers.errors import (
    AccountError,
    BrokenReply,
    ProviderError,
    RateLimited,
    Rejected,
    Unavailable,
    Unreachable,
)
from agent_runtime.providers.messages import Stop
from tests.agent_runtime.providers.samples import ask
from tests.fake_provider import (
    FakeProvider,
    Wire,
    cut_connection,
    drip,
    error,
    garbage,
    hang,
    huge,
    raw,
)


def coded(status, **fields):
    return error(status, {"error": {"message": "No.", **fields}})


SPEND_LIMIT = {"error_code": "enforced_spend_limit_reached"}
FAILURES = {
    "bad request": (error(400), Rejected),
    "bad key": (error(401), AccountError),
    "forbidden": (error(403), AccountError),
    "no credit": (error(402), AccountError),
    "unknown model": (error(404), AccountError),
    "unknown model as 400": (coded(400, type="invalid_model"), AccountError),
    "bad key in an array": (
        error(400, [{"error": {"message": "API key not valid"}}]),
        AccountError,
    ),
    "quota by type": (coded(429, type="insufficient_quota"), AccountError),
    "quota by code": (coded(429, code="project_spend_limit_exceeded"), AccountError),
    "quota in details": (coded(429, type="rate_limit_error", details=SPEND_LIMIT), AccountError),
    "quota in words": (error(400, "Your credit balance is too low"), AccountError),
    "rate limit worded as quota": (error(429, "You exceeded your current quota"), RateLimited),
    "timeout": (error(408), Unavailable),
    "conflict": (error(409), Unavailable),
    "overloaded": (error(529), Unavailable),
    "proxy page": (error(502, b"<html>Bad gateway"), Unavailable),
    "no vision": (error(500, "image input is not supported - hint: mmproj"), Rejected),
    "told not to retry": (error(500, headers={"x-should-retry": "false"}), Rejected),
    "told to retry": (error(400, headers={"x-should-retry": "true"}), Unavailable),
    "rate limit in a 200": (coded(200, code=429), RateLimited),
    "no credit in a 200": (coded(200, code=402), AccountError),
    "crash in a 200": (coded(200, code=502), BrokenReply),
    "words in a 200": (raw({"error": "Out of memory"}), BrokenReply),
    "garbage": (garbage(), BrokenReply),
    "other JSON": (raw({"hello": 1}), BrokenReply),
    "wrong types": (raw({"choices": [1], "output": [1], "content": [1]}), BrokenReply),
    "deep JSON": (raw(b"[" * 100_000), BrokenReply),
    "not HTTP": (Wire([b"SSH-2.0\r\n\r\n"]), BrokenReply),
    "no answer": (Wire([]), BrokenReply),
    "cut connection": (cut_connection(), BrokenReply),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_is_classified_after_one_request(provider, fake, name):
    answer, expected = FAILURES[name]
    fake.script(answer)
    with pytest.raises(ProviderError) as caught:
        provider.send(ask())
    assert (caught.type, fake.count) == (expected, 1)


def test_the_providers_words_are_quoted_short_and_storable(provider, fake):
    fake.script(error(400, "Too\0 long\ud800.\n" * 1000))
    with pytest.raises(Rejected, match=r"HTTP 400: Too long\. Too") as caught:
        provider.send(ask())
    assert len(str(caught.value).encode()) < 400


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Thu, 01 Jan 2015 00:00:00 GMT"}, 0),
        ({"Retry-After": "1e30"}, 86_400),
        ({"Retry-After": "nan"}, None),
        ({"Retry-After": "soon"}, None),
    ],
)
def test_retry_after(provider, fake, headers, seconds):
    fake.script(error(429, headers=headers))
    with pytest.raises(Unavailable) as caught:
        provider.send(ask())
    assert caught.value.retry_after == seconds


def test_retry_after_as_a_date(provider, fake):
    fake.script(error(503, headers={"Retry-After": formatdate(time.time() + 3600, usegmt=True)}))
    with pytest.raises(Unavailable) as caught:
        provider.send(ask())
    assert caught.value.retry_after == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(
    "answer", [coded(400, code="content_filter"), error(403, "It was flagged")]
)
def test_a_content_filter_is_a_refusal(provider, fake, answer):
    fake.script(answer)
    reply = provider.send(ask())
    assert reply.stop is Stop.REFUSED
    assert "content filter" in reply.message.text


def test_a_model_that_cannot_be_forced_is_asked_instead(provider, fake):
    complaint = error(400, "tool_choice is not supported for this model")
    fake.script(complaint, complaint)
    with pytest.raises(Unavailable) as caught:
        provider.send(ask(force_call=True))
    assert caught.value.retry_after == 0
    with pytest.raises(Rejected):
        provider.send(ask(force_call=True))
    provider.send(ask(force_call=True, model="other"))
    forced, asked, other = fake.requests
    assert forced["tool_choice"] == other["tool_choice"] != asked.get("tool_choice")
    assert "Answer by calling a tool." in str(asked)


def test_a_redirect_is_not_followed(provider, fake):
    fake.script(error(307, headers={"Location": f"{fake.url}/chat/completions"}))
    with pytest.raises(AccountError, match="redirects"):
        provider.send(ask())
    assert fake.count == 1


def test_a_stopped_server_is_unreachable(backend):
    with FakeProvider() as stopped:
        provider = backend(base_url=stopped.url)
    with pytest.raises(Unreachable, match=stopped.url):
        provider.send(ask())


@pytest.mark.parametrize("fault", [hang, drip, lambda: drip(headers=True)])
def test_the_deadline_covers_the_whole_exchange(provider, fake, fault):
    provider.send(ask())
    fake.script(fault())
    with pytest.raises(BrokenReply, match=r"within 0\.2 seconds"):
        provider.send(ask(timeout=0.2))
    assert provider.send(ask()).message.calls


def test_the_shorter_timeout_applies(backend, fake):
    fake.script(drip(headers=True))
    with pytest.raises(BrokenReply, match=r"within 0\.3 seconds"):
        backend(base_url=fake.url, timeout=0.3).send(ask(timeout=600))


def test_nothing_is_sent_when_no_time_is_left(provider, fake):
    with pytest.raises(Unreachable):
        provider.send(ask(timeout=0))
    assert fake.count == 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (huge, "larger than 4 MB"),
        (lambda: raw(gzip.compress(b" " * 30_000_000), {"Content-Encoding": "gzip"}), "format"),
    ],
)
def test_memory_is_bounded(provider, fake, fault, words):
    provider.send(ask())
    fake.script(fault())
    tracemalloc.start()
    try:
        with pytest.raises(BrokenReply, match=words):
            provider.send(ask())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
    assert provider.send(ask()).message.calls
