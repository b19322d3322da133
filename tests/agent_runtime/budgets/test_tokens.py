import hashlib
import socket
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime.management.commands.fetch_tokenizer import MAX_BYTES, Command
from agent_runtime.providers import tokens
from agent_runtime.providers.messages import Image
from tests.support.seeded import seeded

# Every byte is a token, and so is "ab".
VOCABULARY = b"".join(
    b"%s %d\n" % (b64encode(token), rank)
    for rank, token in enumerate([*(bytes([byte]) for byte in range(256)), b"ab"])
)
# Each with the larger of its counts in o200k_base and cl100k_base.
SAMPLES = [
    ("The library opens at nine on weekdays and stays open until late in the evening.", 16),
    ("Festes Schuhwerk wird empfohlen, denn nach Regen ist der Pfad oft rutschig.", 24),
    ("沿著溪畔步道穿過茂密的櫸樹林，便能抵達舊磨坊。", 43),
    ("図書館は平日の午前九時に開館します。", 23),
    ("Тропа идёт вдоль берега через тенистый буковый лес к старой мельнице.", 37),
    ("🎉🥐🦉 🇩🇪 ✅", 17),
    ('<ul><li><a href="/visit/hours">Hours</a></li></ul>', 19),
    ('{"id":17,"tags":["a","b"],"hidden":true}', 16),
    ("1 2 3 4 5, 6.7, 20260503", 19),
]


@pytest.fixture
def path(settings, tmp_path, monkeypatch):
    settings.AGENT_TOKENIZER_DIR = tmp_path / "tokenizer"
    monkeypatch.setattr(tokens, "VOCABULARY_SHA256", hashlib.sha256(VOCABULARY).hexdigest())
    return tokens.vocabulary_path()


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.end_headers()
        try:
            while self.path == "/trickle":
                self.wfile.write(b"x")
                time.sleep(0.01)
            while self.path == "/endless":
                self.wfile.write(bytes(MAX_BYTES // 4))
            self.wfile.write(VOCABULARY if self.path == "/good" else b"<html>")
        except ConnectionError:
            return

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def fetch(*arguments):
    output = StringIO()
    call_command(Command(), *arguments, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize(("text", "count"), SAMPLES, ids=range(len(SAMPLES)))
def test_the_rough_count_errs_high(text, count):
    assert tokens.rough_tokens(text) >= count


def test_the_rough_count_stays_close_for_english():
    text, count = SAMPLES[0]
    assert tokens.rough_tokens(text) <= 1.5 * count


@seeded
@given(st.text(st.characters()), st.text(st.characters(), min_size=1))
def test_more_text_never_counts_less(first, second):
    assert tokens.rough_tokens(first + second) >= max(1, tokens.rough_tokens(first))


@pytest.mark.parametrize(("side", "published"), [(1, 255), (513, 765), (1024, 1369)])
def test_an_image_counts_more_than_providers_publish(side, published):
    image = Image(data=b"", media_type="image/jpeg", width=side, height=side)
    assert published < tokens.image_tokens(image) < 1.2 * published


def test_the_file_is_named_as_in_the_tiktoken_cache(path):
    assert path.name == "fb374d419588a4632f3f557e76b4b70aebbca790"


@pytest.mark.parametrize("content", [None, b"", VOCABULARY[:-9]], ids=["none", "empty", "cut"])
def test_without_a_sound_vocabulary_the_count_is_rough_and_offline(path, content, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("Went online."))
    if content is not None:
        path.parent.mkdir()
        path.write_bytes(content)
    assert not tokens.has_tokenizer()
    assert tokens.count_tokens("Opening hours") == tokens.rough_tokens("Opening hours")


def test_a_download_replaces_a_damaged_file_and_counts_at_once(path, mirror):
    path.parent.mkdir()
    path.write_bytes(b"damaged")
    assert str(path) in fetch("--url", f"{mirror}/good")
    assert list(path.parent.iterdir()) == [path]
    assert tokens.count_tokens("ab ab") == 3
    assert str(path) in fetch("--url", f"{mirror}/missing")


def test_a_copied_vocabulary_counts_awkward_text(path, tmp_path):
    (tmp_path / "copy").write_bytes(VOCABULARY)
    fetch("--file", tmp_path / "copy")
    assert tokens.count_tokens("") == 0
    assert tokens.count_tokens("<|endoftext|>") == 13
    assert tokens.count_tokens("\ud800") == 3
    assert tokens.count_tokens("ab" * 100_000) == 100_000
    assert tokens.count_tokens("ab " * 10_000) == 20_000
    assert tokens.count_tokens(" " * 200_000) == 200_000


@pytest.mark.parametrize(
    ("route", "timeout", "reason"),
    [
        ("missing", 30, "404"),
        ("wrong", 30, "checksum"),
        ("endless", 30, "checksum"),
        ("trickle", 0.2, "timed out"),
    ],
)
def test_a_failed_download_saves_nothing(path, mirror, route, timeout, reason):
    with pytest.raises(CommandError, match=reason):
        fetch("--url", f"{mirror}/{route}", "--timeout", timeout)
    assert not path.parent.exists()


def test_file_errors_are_explained(path, tmp_path):
    with pytest.raises(CommandError, match="Could not get"):
        fetch("--file", tmp_path / "absent")
    path.parent.write_bytes(VOCABULARY)
    with pytest.raises(CommandError, match="Could not save"):
        fetch("--file", path.parent)
