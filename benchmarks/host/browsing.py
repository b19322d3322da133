"""The pages, used through Django's test client: the whole stack except the socket."""

import re

from django.test import Client
from django.urls import reverse

from benchmarks.host import site
from benchmarks.report import timed


def client_for(user):
    client = Client()
    client.force_login(user)
    return client


def confirmation(client, keys):
    data = {"action": site.ACTION, "model": "host.article", "ids": " ".join(map(str, keys))}
    return client.post(reverse("admin:editor_actions_action_changelist"), data, follow=True)


def start(client, page):
    data = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text))
    answer = client.post(page.wsgi_request.get_full_path(), {**data, "only_empty": 1, "start": ""})
    assert answer.status_code == 302, "the batch did not start"


def start_and_wait(client, page):
    """Returns the milliseconds until the page has answered."""
    _, milliseconds = timed(start, client, page)
    site.wait_for(poll=0.005)
    return milliseconds


def click_approve(client, proposal):
    """Returns the milliseconds until the answer."""
    url = reverse("admin:approvals_proposal_card", args=[proposal.pk])
    data = {"digest": proposal.digest, "verdict": "approve"}
    _, milliseconds = timed(client.post, url, data, headers={"HX-Request": "true"})
    proposal.refresh_from_db()
    assert proposal.outcome == "applied"
    return milliseconds
