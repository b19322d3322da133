"""Sets up an empty site in this process. Import models only after `start()`."""

import os
import time

import django
from django.core.management import call_command

from benchmarks import work

ACTION = "save_description"


def start(url, folder):
    """Return an editor and an approver, neither of them a superuser."""
    os.environ.update(
        DJANGO_SETTINGS_MODULE="benchmarks.host.settings",
        EDITOR_SITE_DATA=str(folder),
        LLM_BASE_URL=url,
    )
    django.setup()
    from django.contrib.auth.models import Permission, User

    from agent_runtime.tools.registry import registry

    call_command("migrate", run_syncdb=True, verbosity=0)
    call_command(
        "configure_agent",
        model=work.MODEL,
        input_price="0.4",
        output_price="1.6",
        # Never reached, but every request is reserved against it.
        daily_requests="1000000",
        enable=list(registry.tools),
        verbosity=0,
    )
    records = Permission.objects.filter(content_type__app_label__in=["host", "content"])
    editor, approver = (User.objects.create_user(n, is_staff=True) for n in ("editor", "approver"))
    editor.user_permissions.set(records)
    approver.user_permissions.set(records | Permission.objects.filter(codename="approve_proposal"))
    return editor, approver


def wait_for(batch=None, poll=0.25):
    """Until no run is queued or running. Returns how many of the batch have a proposal."""
    from agent_runtime.models import Run
    from agent_runtime.models.states import WORKING

    while Run.objects.filter(status__in=WORKING).exists():
        time.sleep(poll)
    return batch and batch.counts().get("waiting", 0)


def add_articles(keys, size=2048):
    from benchmarks.host.models import Article

    articles = (Article(pk=key, title=work.title(key), body=work.body(key, size)) for key in keys)
    Article.objects.bulk_create(articles)
