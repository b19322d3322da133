"""Runs one contestant in its own process and times what the parent asks of it."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path


def main(module, url, folder, options):
    contestant = import_module(module).Contestant(url, Path(folder), **json.loads(options))
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        wall, cpu = time.perf_counter(), time.process_time()
        value = getattr(contestant, method)(*arguments)
        times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        print(json.dumps({"value": value, **times}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
