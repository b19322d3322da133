"""The `editor-site` command."""

import argparse
import os
import shlex
import signal
import socket
import sys
from importlib import import_module
from typing import Any

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command, execute_from_command_line
from django.db import OperationalError, connections

from editor_site import environment

LOOPBACK = "127.0.0.1"
LARGEST_REQUEST = 50 * 1024 * 1024


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="editor-site", description="Without a command, set up and serve the ready site."
    )
    commands = root.add_subparsers(dest="command", title="commands")
    worker = commands.add_parser("worker", help="execute queued runs; other options go to Celery")
    worker.add_argument("--no-beat", action="store_true", help="do not schedule the sweep")
    commands.add_parser("beat", help="schedule the sweep; other options go to Celery")
    commands.add_parser("manage", help="run a Django management command", add_help=False)
    return root


def main(argv: list[str] | None = None) -> None:
    options, rest = parser().parse_known_args(argv)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "editor_site.settings")
    try:
        # Django would bury a wrong variable under a traceback or a list of its commands.
        import_module("editor_site.settings")
        if options.command == "manage":
            execute_from_command_line(["editor-site manage", *rest])
        elif options.command == "worker":
            run_celery("worker", *([] if options.no_beat else ["--beat"]), *rest)
        elif options.command == "beat":
            run_celery("beat", *rest)
        elif rest:
            parser().error(f"unrecognized arguments: {' '.join(rest)}")
        else:
            serve()
    except (CommandError, ImproperlyConfigured) as error:
        sys.exit(f"editor-site: {error}")


def run_celery(*arguments: str) -> None:
    if not settings.AGENT_USE_CELERY:
        raise CommandError("Set CELERY_BROKER_URL first, for example to redis://127.0.0.1:6379/0.")
    from editor_site.celery import app

    app.start(list(arguments))


def serve() -> None:
    if "editor_site" not in settings.INSTALLED_APPS:
        raise CommandError("DJANGO_SETTINGS_MODULE names another project's settings. Unset it.")
    # Taking the port first means a second start fails before it touches the database.
    with listen(settings.PORT) as listener:
        django.setup()
        prepare_database()

        from waitress.server import create_server

        from editor_site.wsgi import application

        behind_proxy: dict[str, Any] = {}
        if settings.SECURE_PROXY_SSL_HEADER:
            behind_proxy = {"trusted_proxy": LOOPBACK, "trusted_proxy_headers": "x-forwarded-proto"}
        server = create_server(
            application,
            sockets=[listener],
            threads=settings.WEB_THREADS,
            max_request_body_size=LARGEST_REQUEST,
            **behind_proxy,
        )
        from agent_runtime.api import resume_queue

        resume_queue()
        # waitress gives running requests a few seconds to finish when it sees SystemExit.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        print(f"Serving {settings.SITE_URL}/admin/ (stop with Ctrl+C)", flush=True)
        server.run()
    # The runner's thread waits for them as the interpreter exits.
    print("Stopping as soon as the answers in flight are stored.", file=sys.stderr)


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise CommandError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "Stop the program that holds it, or set PORT to another number."
        ) from error


def prepare_database() -> None:
    from editor_site.first_start import set_up_if_empty

    try:
        call_command("migrate", interactive=False, verbosity=0, skip_checks=False)
    except OperationalError as error:
        raise CommandError(f"Cannot use the database. Check DATABASE_URL. {error}") from error

    print(f"Data folder: {settings.DATA_FOLDER}")
    if passwords := set_up_if_empty():
        print("\nCreated sample content and these users. The passwords are shown only once.\n")
        for username, password in passwords.items():
            print(f"  {username:<9} {password}")
    else:
        # After `make run` the environment is not activated, so name the program in full.
        launcher = shlex.join([sys.executable, "-m", "editor_site"])
        print("\nYour data is kept. Log in as before, or set a new password:\n")
        print(f"  {launcher} manage changepassword USERNAME")
    print(flush=True)

    if model := environment.text("LLM_MODEL"):
        call_command("configure_agent", preset_model=model)
    connections.close_all()
