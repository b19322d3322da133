"""Run all benchmarks, or the named ones. Each prints Markdown tables."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from urllib.parse import urlsplit
from uuid import uuid4

from benchmarks.provider import provider

# Name: the provider's latency in seconds, and the hosts that it runs on.
PARTS = {
    "latency": (0.5, ["sqlite", "stock", "postgresql"]),
    "pages": (0, ["sqlite", "postgresql"]),
    "writers": (0, ["sqlite", "postgresql"]),
    "interfaces": (0, ["sqlite", "postgresql"]),
    "estimate": (0, ["sqlite"]),
    "startup": (0, ["sqlite"]),
    "diff": (0, ["sqlite"]),
    "scale": (0.5, ["stock", "postgresql", "celery"]),
}
NEED_SERVICES = {"postgresql", "celery"}
# These start providers of their own.
WITH_PEERS = ["compare", "rate_limit"]


@contextmanager
def database_url(host):
    if host not in NEED_SERVICES:
        yield ""
        return
    import psycopg

    server, name = os.environ["TEST_DATABASE_URL"], f"bench_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def run(part, latency, host):
    print(f"\n## {part} on {host}", flush=True)
    if host in NEED_SERVICES and not os.environ.get("TEST_DATABASE_URL"):
        print("\nLeft out: it needs the PostgreSQL and Redis that `.ci/services` starts.")
        return
    with (
        provider(latency, keep_requests=False) as fake,
        tempfile.TemporaryDirectory() as folder,
        database_url(host) as url,
    ):
        own = {"BENCH_HOST": host, "DATABASE_URL": url, "CELERY_BROKER_URL": ""}
        command = [sys.executable, "-m", f"benchmarks.{part}", fake.url, folder]
        subprocess.run(command, env={**os.environ, **own}, check=True)


def main():
    names = [*WITH_PEERS, *PARTS]
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(names))
    for part in parser.parse_args().parts or names:
        if part in WITH_PEERS:
            subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=True)
        elif part in PARTS:
            latency, hosts = PARTS[part]
            for host in hosts:
                run(part, latency, host)
        else:
            parser.error(f"there is no part {part!r}")


main()
