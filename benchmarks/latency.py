"""What editor and approver wait for when the provider takes 500 ms."""

import json
import sys
from statistics import median
from urllib.request import urlopen

from benchmarks import work
from benchmarks.host import site
from benchmarks.report import table, timed

ROUNDS = 5


def main(url, folder):
    editor, approver = site.start(url, folder)
    from approvals.api import pending
    from benchmarks.host import browsing
    from benchmarks.host.models import Article
    from editor_actions.api import start_batch

    def requests_served():
        return json.load(urlopen(f"{url}/stats"))["requests"]

    editing, approving = browsing.client_for(editor), browsing.client_for(approver)
    api, page, answers, clicks, calls = [], [], [], [], 0
    for turn in range(1 + ROUNDS):
        keys = range(turn * 2 * work.BATCH + 1, (turn + 1) * 2 * work.BATCH + 1)
        site.add_articles(keys)
        api.append(timed(start_batch, editor, site.ACTION, Article, keys[: work.BATCH])[1])
        confirmation = browsing.confirmation(editing, keys[work.BATCH :])
        answered, finished = timed(browsing.start_and_wait, editing, confirmation)
        answers.append(answered)
        page.append(finished)
        cards, before = pending(approver), requests_served()
        assert len(cards) == len(keys)
        clicks += [browsing.click_approve(approving, card) for card in cards]
        calls += requests_served() - before
    header = ["20 by API", "20 by page", "The page answers", "First of the process"]
    header += ["Approve click", "Its requests"]
    row = [round(median(times[1:])) for times in (api, page, answers)]
    row += [round(api[0]), median(clicks), calls]
    table("Until all are waiting, or the answer (ms)", header, [row])


main(*sys.argv[1:])
