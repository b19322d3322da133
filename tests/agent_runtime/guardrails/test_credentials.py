import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_runtime.guardrails.credentials import find_credential
from tests.support.seeded import joined, seeded

# Assembled from parts, so that secret scanners leave this file alone.
NOISE = "a1B2c3D4" * 8
SECRETS = [
    ("-----BEGIN RSA " + "PRIVATE KEY-----", "private key"),
    ("-----BEGIN " + "PRIVATE KEY-----", "private key"),
    *(
        (prefix + NOISE, "API key")
        for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "ghp_", "AIza", "hf_"]
    ),
    ("AKIA" + NOISE[:16].upper(), "API key"),
    ("xoxb-" + "1234567890-" + NOISE, "API key"),
    (".".join(["eyJ" + NOISE, "eyJ" + NOISE, NOISE]), "access token"),
    ("Authorization: Bearer " + NOISE, "access token"),
    ("postgres://app:" + "hunter2" + "@db.example/app", "address with a password"),
    ("redis://:" + "hunter2" + "@cache", "address with a password"),
    *(
        (form.format("Tr0ub" + "4dor&3"), "password or secret")
        for form in [
            "password = {}",
            "DB_PASSWORD={}",
            "Passwort: {}",
            '{{"api_key": "{}"}}',
            '{{\\"client_secret\\": \\"{}\\"}}',
            "<b>Password:</b> {}",
        ]
    ),
]
PROSE = [
    "Forgot your password? Reset it here.",
    "Password: required.",
    "Password: case-sensitive",
    "Password: 12-character minimum",
    "Passwort: Groß- und Kleinschreibung beachten",
    "Reset your password: https://example.org/reset?step=1",
    "Forgotten password: helpdesk@example.org",
    "The secret: fermentation.",
    "password: ********",
    "api_key = YOUR_API_KEY_1",
    'password = os.environ["DB_PASSWORD1"]',
    "postgres://user:password@host/db",
    "https://example.org:8080/@anna",
    "/blog/task-Management-for-small-teams-in-2024-and-beyond",
    "/news/sk-rapid-wien-gewinnt-das-derby-2024-im-elfmeterschiessen",
    "Bearer responsibilities",
    "-----BEGIN PUBLIC KEY-----",
]


@pytest.mark.parametrize(("text", "kind"), SECRETS, ids=range(len(SECRETS)))
def test_the_kind_of_credential_is_named(text, kind):
    assert find_credential(text) == kind


@pytest.mark.parametrize("text", PROSE)
def test_prose_raises_no_alarm(text):
    assert find_credential(text) == ""


@seeded
@given(joined(*(f"{line}\n" for line in PROSE)), st.sampled_from(SECRETS))
def test_surrounding_prose_neither_hides_nor_invents_one(prose, secret):
    assert find_credential(prose) == ""
    assert find_credential(f"{prose}{secret[0]} {prose}") == secret[1]
