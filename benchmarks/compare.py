"""Ours beside the peers: one run, the same records, the same provider, taking turns."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from benchmarks import work
from benchmarks.chart import bar_chart
from benchmarks.provider import provider
from benchmarks.report import table

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers"
ROUNDS, SLOW_ROUNDS, LATENCY = 9, 3, 0.5
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
# Label: module, options, and whether it sends a closing request by default.
CONTESTANTS = {
    "Ours": ("benchmarks.ours", {}, False),
    "Ours, own admin form": ("benchmarks.ours", {"own_form": True}, None),
    "LangGraph": ("benchmarks.peers.with_langgraph", {}, True),
    'LangGraph "exit"': ("benchmarks.peers.with_langgraph", {"durability": "exit"}, None),
    "pydantic-ai": ("benchmarks.peers.with_pydantic_ai", {}, True),
    "openai-agents": ("benchmarks.peers.with_openai_agents", {}, True),
    "Bare httpx": ("benchmarks.peers.floor", {}, None),
}


def install_peers():
    requirements = ROOT / "benchmarks/peers/requirements.txt"
    if not PEERS.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
    subprocess.run([PEERS / "bin/pip", "install", "--quiet", "-r", requirements], check=True)


@contextmanager
def contestant(module, url, options):
    """Yields a function that calls a method in the contestant's process."""
    python = PEERS / "bin/python" if ".peers." in module else sys.executable
    environment = {**os.environ, **NO_TELEMETRY, "DATABASE_URL": "", "CELERY_BROKER_URL": ""}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "benchmarks.contestant", module, url, folder, json.dumps(options)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:

            def ask(*message):
                print(json.dumps(message), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield ask


def one_block(ask, fake, keys, method, requests):
    """Propose and approve new records, checking that the work was really done."""
    ask("add_records", keys)
    before = ask("written")["value"]
    fake.requests.clear()
    proposed = ask(method, keys)
    assert ask("written")["value"] == before, "written before the approval"
    latency, fake.latency = fake.latency, 0
    approved = ask("approve", keys)
    fake.latency = latency
    assert ask("written")["value"] == before + len(keys), "not every record was written"
    assert len(fake.requests) == requests * len(keys), "an unexpected number of requests"
    return proposed, approved


def billed_tokens(bodies):
    """Messages, tools and answers. A request's other parameters are not billed."""
    from agent_runtime.providers.tokens import count_tokens

    total = 0
    for body in bodies:
        is_closing = len(body["messages"]) > 2
        texts = [
            work.CLOSING_REPLY if is_closing else json.dumps({"description": work.DESCRIPTION})
        ]
        texts += [json.dumps(tool["function"]) for tool in body.get("tools", ())]
        for message in body["messages"]:
            texts += [message.get("content") or ""]
            texts += [call["function"]["arguments"] for call in message.get("tool_calls", ())]
        total += sum(map(count_tokens, texts))
    return total


def measure():
    samples = defaultdict(lambda: defaultdict(list))
    numbers = itertools.count(1)
    with provider() as fake, ExitStack() as stack:
        entrants = {}
        for label, (module, options, default) in CONTESTANTS.items():
            for closing in (False, True):
                name = f"{label}, {1 + closing} request{'s' * closing}"
                options = {**options, "closing_reply": closing}
                ask = stack.enter_context(contestant(module, fake.url, options))
                entrants[name + " (default)" * (closing is default)] = ask, 1 + closing
        empty = {name: ask("stored")["value"] for name, (ask, _) in entrants.items()}
        order = list(entrants)
        # The first round only warms up. Each round starts with another contestant.
        for turn in range(1 + ROUNDS + SLOW_ROUNDS):
            fake.latency = LATENCY if turn > ROUNDS else 0
            for method in ("propose",) if fake.latency else ("propose", "propose_singly"):
                keys = list(itertools.islice(numbers, work.BATCH))
                for name in order[turn % len(order) :] + order[: turn % len(order)]:
                    ask, requests = entrants[name]
                    proposed, approved = one_block(ask, fake, keys, method, requests)
                    if fake.latency:
                        samples[name]["wall"].append(proposed["wall"] * 1000)
                        samples[name]["tokens"].append(billed_tokens(fake.requests) / work.BATCH)
                    elif turn:
                        cpu = (proposed["cpu"] + approved["cpu"]) * 1000 / work.BATCH
                        samples[name][method].append(cpu)
        for name, (ask, _) in entrants.items():
            stored = (ask("stored")["value"] - empty[name]) / ask("written")["value"]
            samples[name]["stored"].append(stored / 1000)
    return {name: {k: median(v) for k, v in samples[name].items()} for name in entrants}


def main():
    from django.conf import settings

    from agent_runtime.providers.tokens import has_tokenizer

    settings.configure()
    install_peers()
    results = measure()
    header = [
        "Contestant",
        "CPU per record, in twenties (ms)",
        "CPU per record, singly (ms)",
        "20 proposed at 500 ms (ms)",
        f"Tokens per record{'' if has_tokenizer() else ' (rough)'}",
        "Stored per run (kB)",
    ]
    rows = [
        [name, r["propose"], r["propose_singly"], round(r["wall"]), round(r["tokens"]), r["stored"]]
        for name, r in results.items()
    ]
    table("Beside the peers", header, rows)
    title = "CPU per record, proposed in twenties and approved (ms)"
    chart = bar_chart(title, {name: r["propose"] for name, r in results.items()}, "Ours")
    (ROOT / "docs/images/benchmark.svg").write_text(chart)


if __name__ == "__main__":
    main()
