"""The estimate against the tiktoken count of the bodies that were really sent."""

import json
import sys

from benchmarks import work
from benchmarks.host import site
from benchmarks.provider import provider
from benchmarks.report import table


def main(folder):
    with provider() as fake:
        editor, approver = site.start(fake.url, folder)
        from agent_runtime.models import Configuration
        from agent_runtime.providers.tokens import count_tokens, has_tokenizer
        from approvals.api import approve, pending
        from benchmarks.host.models import Article
        from editor_actions.api import plan_batch, start_batch

        if not has_tokenizer():
            print("\nLeft out: run `manage.py fetch_tokenizer` first.")
            return
        rows = []
        for size in (200, 2048, 200_000):
            for closing_reply in (False, True):
                Configuration.objects.update(closing_reply=closing_reply)
                keys = range(len(rows) * work.BATCH + 1, (len(rows) + 1) * work.BATCH + 1)
                site.add_articles(keys, size)
                fake.requests.clear()
                estimate = plan_batch(editor, site.ACTION, Article, keys).estimate
                start_batch(editor, site.ACTION, Article, keys)
                for proposal in pending(approver):
                    approve(approver, proposal.run_id, proposal.digest)
                compact = {"ensure_ascii": False, "separators": (",", ":")}
                sent = sum(count_tokens(json.dumps(body, **compact)) for body in fake.requests)
                assert len(fake.requests) == estimate.requests
                error = (estimate.input_tokens - sent) / sent * 100
                rows.append([size, closing_reply, estimate.input_tokens, sent, error])
    table("20 records", ["Bytes", "Closing reply", "Estimated", "Sent", "Error (%)"], rows)


main(sys.argv[2])
