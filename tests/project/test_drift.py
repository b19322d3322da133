"""The code, its migrations and its manual must agree."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from django.core.management import call_command, get_commands

from agent_runtime.conf import Settings

ROOT = Path(__file__).parents[2]
APPS = ("agent_runtime", "approvals", "editor_actions")
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.django_db
def test_no_migration_is_missing_and_no_check_fails():
    call_command("makemigrations", *APPS, "content", check=True, dry_run=True)
    call_command("check", fail_level="WARNING", databases=["default"])


def test_the_reference_names_every_setting_command_and_public_name():
    names = [f"AGENT_{name}" for name in Settings.__annotations__]
    names += [command for command, app in get_commands().items() if app in APPS]
    names += [name for app in APPS for name in import_module(f"{app}.api").__all__]
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_source_paths_lead_somewhere(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    paths = re.findall(rf"`((?:{'|'.join(APPS)}|editor_site|benchmarks|tests)/[\w/.]*)`", text)
    assert [each for each in (*links, *map(ROOT.joinpath, paths)) if not each.exists()] == []
