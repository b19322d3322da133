"""A host's own project, in a folder and in processes of its own."""

import os
import shlex
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.howto import blocks, howto

OLLAMA = "http://127.0.0.1:11434/v1"
OWN_VARIABLES = ("DJANGO_", "PYTHONPATH", "DATABASE_URL", "EDITOR_SITE_", "LLM_", "CELERY_")

# What the host has before it follows the how-to.
BEFORE = {
    "mysite/settings.py": """
INSTALLED_APPS += ["django.contrib.sites", "django.contrib.flatpages", "shop"]
SITE_ID = 1
""",
    "shop/__init__.py": "",
    "shop/models.py": """
import uuid
from django.db import models

class Product(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    title = models.CharField(max_length=100)
    body = models.TextField()
    teaser = models.CharField(max_length=80, blank=True)

    def __str__(self):
        return self.title
""",
    "shop/admin.py": """
from django.contrib import admin
from shop.models import Product

@admin.register(Product)
class ProductAdmin(admin.ModelAdmin): ...
""",
}


class Project:
    def __init__(self, folder, python, **variables):
        self.folder, self.python = folder, str(python)
        inherited = {n: v for n, v in os.environ.items() if not n.startswith(OWN_VARIABLES)}
        self.environment = inherited | variables

    def run(self, *arguments):
        done = subprocess.run(
            [self.python, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add(self, files):
        for name, code in files.items():
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(code)

    def start(self, *more):
        self.run("-m", "django", "startproject", "mysite", ".")
        for files in (BEFORE, *more):
            self.add(files)
        self.run("manage.py", "makemigrations", "shop")

    def follow_howto(self, provider_url, *, package=None, admin=None):
        """Returns the lines of Python that it added or changed. Without `package`, no install."""
        markdown = howto("install")
        assert OLLAMA in markdown
        lines = []
        for path, code in blocks(markdown.replace(OLLAMA, provider_url)):
            if path is None:
                self._shell(code, package)
                continue
            known = BEFORE.get(path, "").splitlines()
            lines += [line for line in code.splitlines() if line and line not in known]
            if path == "shop/admin.py":
                (self.folder / path).write_text(admin or code)
            else:
                self.add({path: code})
        return lines

    def do_main_job(self, function="main"):
        script = Path(__file__).with_name("main_job.py").read_text()
        self.add({"main_job.py": script})
        self.run("manage.py", "shell", "-c", f"import main_job; main_job.{function}()")

    @contextmanager
    def serving(self, *command):
        """Yield the server's address. `{port}` in the command and PORT both name its port."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        arguments = [str(each).replace("{port}", str(port)) for each in command]
        environment = self.environment | {"PORT": str(port)}
        with subprocess.Popen(arguments, cwd=self.folder, env=environment) as server:
            try:
                deadline = time.monotonic() + 120
                while not _listens(port):
                    assert server.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.terminate()

    def _shell(self, code, package):
        for line in code.splitlines():
            program, *arguments = shlex.split(line)
            assert program == "python"
            if "pip" not in arguments:
                self.run(*arguments)
            elif package:
                self.run(*arguments[:-1], package)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
