"""500 records under a rate limit, beside the peers with their SDK's default retries.

Each contestant has a provider of its own. They run at the same time, since they mostly wait.
"""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.compare import CONTESTANTS, LATENCY, contestant, install_peers
from benchmarks.provider import answer, provider
from benchmarks.report import table
from tests.limited_provider import FixedWindow, SlidingWindow, TokenBucket

RECORDS, PER_MINUTE = 500, 60
PEERS = ("LangGraph", "pydantic-ai", "openai-agents")
# Contestant, kind of limit, and the peer's requests in flight.
ENTRIES = [
    *(("Ours", kind) for kind in (SlidingWindow, FixedWindow, TokenBucket)),
    *((peer, SlidingWindow, at_once) for peer in PEERS for at_once in (20, 100)),
]


def measure(entry):
    label, kind, *at_once = entry
    keys, module = list(range(1, RECORDS + 1)), CONTESTANTS[label][0]
    with (
        provider(keep_requests=False) as fake,
        contestant(module, fake.url, {"closing_reply": False}) as ask,
    ):
        limit = fake.answer = kind(PER_MINUTE, 60, LATENCY, answer)
        ask("add_records", keys)
        result = ask("propose_all", keys, *at_once)
    return [
        label + "".join(f", {count} at once" for count in at_once),
        kind.__name__,
        result["value"],
        round(result["wall"]),
        f"{result['wall'] / limit.shortest_time(RECORDS):.2f}",
        f"{limit.refused / (limit.refused + limit.served):.1%}",
    ]


def main():
    install_peers()
    with ThreadPoolExecutor(len(ENTRIES)) as pool:
        rows = list(pool.map(measure, ENTRIES))
    header = ["Contestant", "Limit", "Proposals", "Seconds", "Of the shortest time", "Refused"]
    table(f"{RECORDS} records at {PER_MINUTE} requests a minute", header, rows)


if __name__ == "__main__":
    main()
