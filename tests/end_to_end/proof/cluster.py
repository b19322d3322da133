"""Real web processes, Celery workers, beat and Redis, all started for one test."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import redis
from django.db import connection

from tests.conftest import require
from tests.end_to_end.proof import processes

PATIENCE = 180

# Each process is forked from one that has imported the libraries, which saves a second a kill.
context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    [
        *("celery.apps.worker", "celery.bin.celery", "celery.worker.consumer"),
        *("django.contrib.admin", "django.core.wsgi", "django.db.migrations"),
        *("httpcore", "httpx", "kombu.transport.redis", "nh3", "PIL.Image", "psycopg"),
        *("psycopg_pool", "pydantic.main", "regex", "waitress"),
    ]
)


def until(condition):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, "The condition did not come true."
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Process:
    def __init__(self, target, *args):
        self._target, self._args = target, args
        self._start()

    def _start(self):
        self._process = context.Process(target=self._target, args=self._args, daemon=True)
        self._process.start()

    @property
    def exit_code(self):
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()

    def restart(self):
        self.kill()
        self._start()


class Web(Process):
    def __init__(self, environment, die_at=None):
        # The test holds the port, so a request waits for a process that is still starting.
        self.listener = socket.create_server(("127.0.0.1", 0))
        super().__init__(processes.web, environment, self.listener, die_at)

    @property
    def port(self):
        return self.listener.getsockname()[1]

    def call(self, name, *args, **tripwire):
        """Raises `ConnectionError` if the process dies on the way."""
        with closing(HTTPConnection(*self.listener.getsockname(), timeout=PATIENCE)) as http:
            http.request(
                "POST", f"/proof/{name}", json.dumps({"args": args, **tripwire}, default=str)
            )
            response = http.getresponse()
            assert response.status == 200
            return json.load(response)


class Program:
    def __init__(self, arguments, environment):
        self._process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=Path(__file__).parents[3],
            env=os.environ | environment,
            start_new_session=True,
            # A suite that was started in the background would pass on that it ignores Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def signal(self, number):
        self._process.send_signal(number)

    def wait(self):
        return self._process.wait(PATIENCE)

    def kill(self):
        """With the processes that it has forked."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Redis:
    def __init__(self, folder):
        self._folder = folder
        self._port = free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        program = require(shutil.which("redis-server"), "Redis is not installed")
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self._process = subprocess.Popen(
            [program, *options], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        until(self._is_up)

    def _is_up(self):
        assert self._process.poll() is None, "Redis did not start."
        with suppress(redis.ConnectionError):
            return self.client.info("server")["process_id"] == self._process.pid

    def kill(self):
        self._process.kill()
        self._process.wait()


class Cluster:
    def __init__(self, folder, provider_url):
        self._folder = folder
        self._started = []
        self.environment = {
            "DJANGO_SETTINGS_MODULE": "tests.end_to_end.proof.settings",
            "EDITOR_SITE_DATA": str(folder),
            "DATABASE_URL": os.environ["DATABASE_URL"],
            "LLM_BASE_URL": provider_url,
            "WORKER_CONCURRENCY": "4",
            "C_FORCE_ROOT": "1",
            # Where gunicorn puts its control socket.
            "XDG_RUNTIME_DIR": str(folder),
            "PROOF_DATABASE": connection.settings_dict["NAME"],
            "PROOF_LEASE": "60",
            "PROOF_TIMEOUT": "60",
        }

    def configure(self, **variables):
        self.environment |= {name: str(value) for name, value in variables.items()}

    def redis(self):
        broker = self._keep(Redis(self._folder))
        self.configure(CELERY_BROKER_URL=broker.url)
        return broker

    def web(self, **settings):
        return self._keep(Web(self._with(settings)))

    def worker(self, die_at=None):
        """Without a broker, that is a web process with its thread."""
        if "CELERY_BROKER_URL" not in self.environment:
            return self._keep(Web(self.environment, die_at))
        return self._keep(Process(processes.worker, self.environment, die_at))

    def beat(self):
        """The thread needs none: it sweeps by itself."""
        if "CELERY_BROKER_URL" in self.environment:
            return self._keep(Process(processes.beat, self.environment))
        return None

    def process(self, target, *arguments):
        return self._keep(Process(target, self.environment, *arguments))

    def program(self, *arguments, **settings):
        """Start `python -m` with these arguments, as an operator would."""
        return self._keep(Program(arguments, self._with(settings)))

    def _with(self, settings):
        return self.environment | {"PROOF_SETTINGS": json.dumps(settings)}

    def _keep(self, process):
        self._started.append(process)
        return process

    def close(self):
        for process in reversed(self._started):
            process.kill()
            if isinstance(process, Web):
                process.listener.close()
