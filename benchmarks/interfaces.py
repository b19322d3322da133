"""One job through the API, the pages and the command, at 20 and 200 records of each size."""

import io
import itertools
import sys

from django.core.management import call_command

from benchmarks import work
from benchmarks.host import site
from benchmarks.report import table, timed


def main(url, folder):
    editor, approver = site.start(url, folder)
    from approvals.api import approve, pending
    from benchmarks.host import browsing
    from benchmarks.host.models import Article
    from editor_actions.api import start_batch

    editing, approving = browsing.client_for(editor), browsing.client_for(approver)

    def twenties(keys):
        return (keys[start : start + work.BATCH] for start in range(0, len(keys), work.BATCH))

    def by_api(keys):
        for batch in twenties(keys):
            start_batch(editor, site.ACTION, Article, batch)

    def by_page(keys):
        browsing.start_and_wait(editing, browsing.confirmation(editing, keys))

    def by_command(keys):
        options = {"user": "editor", "filter": [f"pk__gte={keys[0]}"], "stdout": io.StringIO()}
        call_command("start_action", site.ACTION, "host.Article", **options)

    def approve_by_api(card):
        return timed(approve, approver, card.run_id, card.digest)[1]

    rows, numbers = [], itertools.count(1)
    # The first row only warms up.
    for size, count in [(200, 20), *itertools.product((200, 2048, 200_000), (20, 200))]:
        proposing, verdicts = [], []
        for propose in (by_api, by_page, by_command):
            keys = list(itertools.islice(numbers, count))
            site.add_articles(keys, size)
            proposing.append(timed(propose, keys)[1] / count)
            cards = pending(approver)
            assert len(cards) == count
            if propose is by_page:
                verdicts.append(sum(browsing.click_approve(approving, c) for c in cards) / count)
            else:
                verdicts.append(sum(map(approve_by_api, cards)) / count)
        rows.append([size, count, *proposing, *verdicts[:2]])
    header = ["Propose: API", "pages", "command", "Approve: API", "page"]
    table("Per record (ms)", ["Bytes", "Records", *header], rows[1:])


main(*sys.argv[1:])
