"""What each kind of process runs. Django is set up only after its environment is in place."""

import os
import signal
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import django
from django.db import connection, connections
from django.db.models.signals import post_save


def web(environment, listener):
    from waitress import serve

    set_up(environment)
    from editor_site.wsgi import application

    serve(application, sockets=[listener], threads=4, _quiet=True)


def worker(environment, die_at):
    set_up(environment)
    from agent_runtime import tasks
    from editor_site.launcher import run_celery

    if die_at:
        tasks.execute_queued = tripwire(die_at, die)(tasks.execute_queued)
    run_celery("--quiet", "worker", "--without-mingle", "--without-gossip")


def beat(environment):
    set_up(environment)
    from editor_site.launcher import run_celery

    run_celery("--quiet", "beat")


def set_up(environment):
    os.environ.update(environment)
    django.setup()
    post_save.connect(note_write, sender="shop.Product")


def note_write(instance, **kwargs):
    """A count of saves that owes nothing to the runtime's tables, and commits with the save."""
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO proof_writes VALUES (%s, %s)", [str(instance.pk), instance.teaser]
        )


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def tripwire(point, action):
    """Call `action` at the n-th point: before each statement and commit, and at the end."""
    points = count(1)
    database = connections["default"]
    commit = database.commit

    def reach():
        if next(points) == point:
            action()

    def before_statement(execute, *args):
        reach()
        return execute(*args)

    def around_commit():
        reach()
        commit()
        reach()

    with (
        database.execute_wrapper(before_statement),
        patch.object(database, "commit", around_commit),
    ):
        yield
    reach()
