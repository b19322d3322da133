"""Recognises credentials in text that is about to leave for a provider."""

import re
from collections.abc import Iterator

from django.utils.translation import gettext as _

# Each pattern opens with a literal, which the engine finds quickly, and each repeat is bounded.
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File-\d")
_API_KEYS = (
    ("sk-", r"(?=[\w-]{0,60}[A-Z])(?=[\w-]{0,60}\d)(?:[a-z0-9]{2,10}-){0,2}[\w-]{32}"),
    ("sk-", r"(?:or-v1-)?[a-f0-9]{32}"),  # OpenAI and Anthropic above; OpenRouter here
    ("sk_", r"(?:live|test)_[A-Za-z0-9]{20}"),  # Stripe
    ("rk_live_", r"[A-Za-z0-9]{20}"),
    ("whsec_", r"[A-Za-z0-9]{24}"),
    ("AKIA", r"[A-Z0-9]{16}\b"),  # AWS
    ("ASIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b"),
    ("AIza", r"[\w-]{35}"),  # Google
    ("GOCSPX-", r"[\w-]{28}"),
    ("gh", r"[opsru]_[A-Za-z0-9]{36}"),  # GitHub
    ("github_pat_", r"\w{40}"),
    ("glpat-", r"[\w-]{20}"),  # GitLab
    ("xox", r"[abeprs]-\d[A-Za-z0-9-]{10}"),  # Slack
    ("hooks.slack.com/services/", r"T\w{6,12}/B\w{6,12}/\w{20}"),
    ("SG.", r"[\w-]{22}\.[\w-]{43}"),  # SendGrid
    ("hf_", r"[A-Za-z0-9]{34}"),  # Hugging Face
    ("gsk_", r"[A-Za-z0-9]{48}"),  # Groq
    ("npm_", r"[A-Za-z0-9]{36}"),
    ("pypi-AgE", r"[\w-]{50}"),
)
_API_KEY_PATTERNS = [
    re.compile(rf"{re.escape(prefix)}(?<![A-Za-z0-9]{re.escape(prefix)}){rest}", re.ASCII)
    for prefix, rest in _API_KEYS
]
_WEB_TOKEN = re.compile(r"eyJ(?<![\w-]eyJ)[\w-]{8,2000}+\.eyJ[\w-]{8,20000}+\.[\w-]{16}", re.ASCII)
_AUTHORIZATION = re.compile(r"(?:Bearer|Authorization: (?:Basic|Token)) ([\w.~+/=-]{16,200})")
_URL_PASSWORD = re.compile(r"://[^\s/:@<>\"]{0,100}+:([^\s/@<>\"]{1,200}+)@[\w\[]")
_ASSIGNMENT = re.compile(
    r"(?:pass(?:word|wort|wd|phrase)|kennwort|pwd|secret|(?:api|access|secret|private|account)"
    r"[ _-]?key|(?:api|access|auth|refresh)[ _-]?token)"
    r"""(?:\\?["']|</\w{1,10}>)?[ \t]{0,20}(?:=>|:=|[:=])(?:[ \t]|&nbsp;|</?\w{1,10}>){0,20}"""
    r"""\\?["'“„]?([^\s"'“”<>\\]{8,200})""",
    re.IGNORECASE,
)
_ASSIGNMENT_STARTS = b"pass kennwort pwd secret api access private account auth refresh"
_PLACEHOLDER = re.compile(
    r"[$%{\[(*•]|&lt;|x{4}|\.\.\.|your|my[_-]?(?:pass|secret)|example|change[_-]?me"
    r"|(?:pass(?:word|wort|wd)?|pwd|secret)\Z",
    re.IGNORECASE,
)
# Links, addresses, dates, code such as os.environ["KEY"], and compounds such as "8-character".
_NOT_A_SECRET = re.compile(
    r"https?://|www\.|/|[\w.+-]+@[\w-]+\.[a-z]|[A-Za-z_.]+[(\[]|\d{1,4}[./-]\d\d?[./-]\d{1,4}\Z"
    r"|\d{1,3}(?:[-–]\d{1,3})?\+?-[A-Za-z-]+\Z"
)


def find_credential(text: str) -> str:
    """The kind of credential that `text` holds, never the credential itself, or ""."""
    if _PRIVATE_KEY.search(text):
        return _("private key")
    if any(pattern.search(text) for pattern in _API_KEY_PATTERNS):
        return _("API key")
    if _WEB_TOKEN.search(text) or any(map(_looks_secret, _AUTHORIZATION.findall(text))):
        return _("access token")
    if any(not _PLACEHOLDER.match(password) for password in _URL_PASSWORD.findall(text)):
        return _("address with a password")
    if any(map(_looks_secret, _assigned_values(text))):
        return _("password or secret")
    return ""


def _assigned_values(text: str) -> Iterator[str]:
    """Trying the pattern only where it can start is ten times as fast as letting it search."""
    # One byte for each character, so that positions carry over.
    lowered = text.encode("ascii", "replace").lower()
    for start in _ASSIGNMENT_STARTS.split():
        position = -1
        while (position := lowered.find(start, position + 1)) >= 0:
            if found := _ASSIGNMENT.match(text, position):
                yield found[1]


def _looks_secret(value: str) -> bool:
    """Tell "hunter2-Xy" from the next word of a sentence."""
    value = value.rstrip(".,;:!?)")
    if len(value) < 8 or not value.isascii():
        return False
    if _PLACEHOLDER.match(value) or _NOT_A_SECRET.match(value):
        return False
    case_changes = len(re.findall(r"[a-z][A-Z]", value))
    return bool(re.search(r"[0-9!#$%*@^~]", value)) or case_changes >= 3
