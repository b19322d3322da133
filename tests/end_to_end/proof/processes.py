"""What each kind of process runs. Django is set up only after its environment is in place."""

import gc
import os
import signal
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import django
from django.db import connection, connections
from django.db.models.signals import post_save


def web(environment, listener, die_at):
    from waitress import serve

    set_up(environment)
    from agent_runtime.api import resume_queue
    from agent_runtime.runners import Thread
    from editor_site.wsgi import application

    if die_at:
        Thread._work = tripwire(die_at, die)(Thread._work)
    resume_queue()
    serve(application, sockets=[listener], threads=4, _quiet=True)


def worker(environment, die_at):
    set_up(environment)
    from agent_runtime import tasks
    from editor_site.launcher import run_celery

    if die_at:
        tasks.work.run = tripwire(die_at, die)(tasks.work.run)
    run_celery("--quiet", "worker", "--without-mingle", "--without-gossip")


def beat(environment):
    set_up(environment)
    from editor_site.launcher import run_celery

    run_celery("--quiet", "beat")


def charger(environment, parent_id, together):
    """Starts children of one run until their root is spent."""
    set_up(environment)
    from agent_runtime.api import Termination, run
    from agent_runtime.models import Run

    parent = Run.objects.get(pk=parent_id)
    together.wait()
    while run(parent.requester, "Help.", parent=parent).outcome == Termination.FINISHED:
        pass


def set_up(environment):
    os.environ.update(environment)
    # A collection would copy the memory that this process shares with its parent.
    gc.freeze()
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
