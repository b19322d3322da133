import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.translation import gettext as _

from agent_runtime.providers import tokens

# The vocabulary has 3.6 MB.
MAX_BYTES = 8_000_000


class Command(BaseCommand):
    help = "Download the tokenizer's vocabulary, so that estimates count tokens exactly."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--url", default=tokens.VOCABULARY_URL, help="Download from a mirror.")
        source.add_argument("--file", type=Path, help="Copy a local o200k_base.tiktoken file.")
        parser.add_argument("--timeout", type=float, default=60, help="Seconds (default: 60).")

    def handle(self, *, url: str, file: Path | None, timeout: float, **options: Any) -> None:
        path = tokens.vocabulary_path()
        if not tokens.has_tokenizer():
            try:
                data = _read(file) if file else _download(url, timeout)
            except (OSError, httpx.HTTPError, httpx.InvalidURL) as error:
                message = _("Could not get the vocabulary: %(error)s") % {"error": error}
                raise CommandError(message) from error
            if not tokens.is_vocabulary(data):
                raise CommandError(
                    _("The checksum does not match the o200k_base vocabulary. Nothing was saved.")
                )
            _save(data, path)
        self.stdout.write(_("The vocabulary is in %(path)s.") % {"path": path})


def _read(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MAX_BYTES)


def _download(url: str, timeout: float) -> bytes:
    deadline = time.monotonic() + timeout
    data = bytearray()
    with httpx.stream("GET", url, timeout=timeout, follow_redirects=True) as response:
        response.raise_for_status()
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > MAX_BYTES:
                break
            # httpx times each read, so a trickle would never time out.
            if time.monotonic() > deadline:
                raise TimeoutError(_("The download timed out."))
    return bytes(data)


def _save(data: bytes, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, path.name)
            partial.write_bytes(data)
            partial.replace(path)
    except OSError as error:
        message = _("Could not save the vocabulary: %(error)s") % {"error": error}
        raise CommandError(message) from error
