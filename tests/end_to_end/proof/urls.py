"""The public API over HTTP, so that a test can have a web process call it and interrupt it."""

import json
import resource
import time
from pathlib import Path

from django.contrib.auth.models import User
from django.http import JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from agent_runtime.api import enqueue
from approvals.api import Refused, approve, deny, pending, undo, withdraw
from editor_actions.api import start_batch
from editor_site.urls import urlpatterns as site_urls
from tests.apps.shop.models import Product
from tests.end_to_end.proof.processes import die, tripwire


def user(name):
    return User.objects.get(username=name)


def start(keys, note=""):
    """Up to 20 records run inside the request, and more are queued."""
    options = {"note": note, "background": len(keys) > 20}
    return str(start_batch(user("editor"), "write_teaser", Product, keys, **options).pk)


def enqueue_on(key):
    product = Product.objects.get(pk=key)
    return enqueue(user("editor"), "Write a teaser.", tools=["write_teaser"], subject=product).pk


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


CALLS = {
    "start": start,
    "enqueue": enqueue_on,
    "inbox": lambda: len(pending(user("approver"))),
    "approve": lambda run, digest: approve(user("approver"), run, digest).kind,
    "deny": lambda run, digest: deny(user("approver"), run, digest).kind,
    "undo": lambda run, digest: undo(user("approver"), run).kind,
    "cancel": lambda run, digest: withdraw(user("editor"), run) or "withdrawn",
    "memory": peak_megabytes,
}


@csrf_exempt
def call(request, name):
    order = json.loads(request.body)

    def pause():
        Path(order["flag"]).touch()
        time.sleep(0.1)

    with tripwire(order.get("point"), pause if "flag" in order else die):
        try:
            result = CALLS[name](*order["args"])
        except Refused as refused:
            result = refused.why
    return JsonResponse(result, safe=False)


urlpatterns = [path("proof/<name>", call), *site_urls]
