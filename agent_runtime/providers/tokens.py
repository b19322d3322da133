"""Counts tokens ahead of a request. Nothing here touches the network."""

import hashlib
import re
import string
import threading
from base64 import b64decode
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from agent_runtime.conf import settings
from agent_runtime.providers.messages import Image, Request

if TYPE_CHECKING:
    from tiktoken import Encoding

VOCABULARY_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

# How o200k_base splits text before merging. tiktoken offers it only together with a download.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PIECES = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# tiktoken slows down or panics on one long piece. A cut before a space changes no count.
_CHUNK = re.compile(r".{1,2000}(?:\Z|(?<=\S)(?= ))|.{1,2000}", re.DOTALL)
_loading = threading.Lock()

# What a byte costs, in twentieths of a token. A character's first byte pays for all of it.
_TOKEN, _SPACE, _DIGIT = 20, 3, 22
_COSTS: dict[bytes, int] = {
    bytes(range(0x80)): 18,
    string.ascii_uppercase.encode(): 16,
    string.ascii_lowercase.encode(): 5,
    b"acoty": 3,
    b"ghiu": 9,
    b"jkqxz": 20,  # Rare in English, so they mark languages that take more tokens.
    string.digits.encode(): _DIGIT,
    b" ": _SPACE,
    bytes(range(0xC2, 0xE0)): 40,
    b"\xce\xcf\xd7\xd8\xd9": 26,  # Greek, Hebrew, Arabic
    b"\xd0\xd1": 15,  # Cyrillic
    bytes(range(0xE0, 0xF0)): 42,
    b"\xe2": 60,  # Symbols
    b"\xe3": 24,  # Kana and CJK punctuation
    bytes(range(0xF0, 0xF5)): 66,  # Emoji
}
_COST_OF_BYTE = {byte: cost for group, cost in _COSTS.items() for byte in group}
_COST_TABLE = bytes(_COST_OF_BYTE.get(byte, 0) for byte in range(256))


def rough_tokens(text: str) -> int:
    """An estimate that errs high for OpenAI's o200k_base and cl100k_base vocabularies."""
    costs = text.encode(errors="surrogatepass").translate(_COST_TABLE)
    # A space joins the word after it, but before a number it is a token of its own.
    return ceil(sum(costs) / _TOKEN) + costs.count(bytes([_SPACE, _DIGIT]))


def image_tokens(image: Image) -> int:
    """The dearest of the published formulas, and a tenth more for framing.

    gpt-4o-mini is left out: it counts 33 times as many tokens as gpt-4o.
    """
    tiles, small_patches, large_patches = (
        ceil(image.width / side) * ceil(image.height / side) for side in (512, 28, 32)
    )
    return ceil(1.1 * max(85 + 170 * tiles, small_patches, 1.2 * large_patches))


def tokens_of_images(request: Request) -> int:
    return sum(image_tokens(image) for message in request.messages for image in message.images)


def count_tokens(text: str) -> int:
    """The count in o200k_base when its vocabulary is on disk, or else a rough one."""
    encoding = _encoding()
    if encoding is None:
        return rough_tokens(text)
    return sum(len(encoding.encode_ordinary(chunk)) for chunk in _CHUNK.findall(text))


def has_tokenizer() -> bool:
    return _encoding() is not None


def vocabulary_path() -> Path:
    """Named as in tiktoken's cache, so that an existing cache serves."""
    name = hashlib.sha1(VOCABULARY_URL.encode(), usedforsecurity=False).hexdigest()
    return Path(settings.TOKENIZER_DIR, name)


def is_vocabulary(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == VOCABULARY_SHA256


def _encoding() -> "Encoding | None":
    path = vocabulary_path()
    try:
        status = path.stat()
        with _loading:
            return _load(path, (status.st_mtime_ns, status.st_size))
    except OSError:
        return None


@lru_cache(maxsize=1)
def _load(path: Path, version: tuple[int, int]) -> "Encoding | None":
    """`version` is part of the cache key, so a fetched file counts without a restart."""
    data = path.read_bytes()
    if not is_vocabulary(data):
        return None
    # Not tiktoken.get_encoding(), which downloads when its cache is missing or damaged.
    from tiktoken import Encoding

    ranks = {b64decode(token): int(rank) for token, rank in map(bytes.split, data.splitlines())}
    return Encoding("o200k_base", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={})
