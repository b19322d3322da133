"""A process that starts children of one run until their root is spent."""

import sys

import django
from django.conf import settings


def main(database, url, parent_id):
    settings.DATABASES["default"]["NAME"] = database
    settings.AGENT_PROVIDERS = {
        "default": {"BACKEND": "agent_runtime.providers.OpenAIChat", "OPTIONS": {"base_url": url}}
    }
    django.setup()
    from agent_runtime.api import Termination, run
    from agent_runtime.models import Run

    parent = Run.objects.get(pk=parent_id)
    print("ready", flush=True)
    sys.stdin.readline()
    while run(parent.requester, "Help.", parent=parent).outcome == Termination.FINISHED:
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
