import re
import shutil
import subprocess
import sys
from pathlib import Path

import polib
from django.utils import translation

from tests.conftest import require

ROOT = Path(__file__).parents[2]
CATALOGUE = "locale/de/LC_MESSAGES/django.po"
SOURCES = ["agent_runtime", "approvals", "editor_actions", "editor_site", "templates"]


def german(entry):
    return list(entry.msgstr_plural.values()) or [entry.msgstr]


def name(entry):
    return entry.msgctxt, entry.msgid, entry.msgid_plural


def test_the_catalogue_holds_every_string_in_the_source_and_no_other(tmp_path):
    require(shutil.which("xgettext"), "gettext is not installed")
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "locale").mkdir()
    command = [sys.executable, "-I", "-m", "django", "makemessages", "--locale", "de"]
    path = Path(shutil.which("xgettext")).parent
    subprocess.run(command, cwd=tmp_path, env={"PATH": path}, check=True, capture_output=True)
    extracted, committed = (polib.pofile(folder / CATALOGUE) for folder in (tmp_path, ROOT))
    assert set(map(name, extracted)) == set(map(name, committed)), "run `make messages`"


def test_every_string_has_german_with_the_same_placeholders():
    def placeholders(text):
        return set(re.findall(r"%\(\w+\)[sd]", text))

    faulty = [
        entry.msgid
        for entry in polib.pofile(ROOT / CATALOGUE)
        if entry.fuzzy
        or not all(german(entry))
        or placeholders(german(entry)[-1]) != placeholders(entry.msgid_plural or entry.msgid)
    ]
    assert faulty == []


def test_the_compiled_catalogue_is_current_and_found():
    compiled = polib.mofile((ROOT / CATALOGUE).with_suffix(".mo"))
    source = polib.pofile(ROOT / CATALOGUE)
    assert {(e.msgctxt, e.msgid): german(e) for e in compiled} == {
        (e.msgctxt, e.msgid): german(e) for e in source
    }
    with translation.override("de"):
        assert translation.gettext("Inbox") == source.find("Inbox").msgstr != "Inbox"
