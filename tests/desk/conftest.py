import html
import re
from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.test import Client
from django.urls import reverse
from PIL import Image as Pillow

from editor_actions.api import start_batch
from editor_site.content.models import Image
from tests.conftest import fresh, make_products
from tests.fake_provider import call
from tests.shop.models import Product

INBOX = "/admin/approvals/proposal/"
HTMX = {"HX-Request": "true"}
TEASER = "0.shop.product.teaser"


def url(name, *args):
    return reverse(f"admin:approvals_proposal_{name}", args=args)


def client_of(user):
    client = Client()
    client.force_login(user)
    return client


def words(response):
    """What a reader sees, without markup and with single spaces."""
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def shown(response):
    """The runs of the waiting cards on a page."""
    found = re.findall(r'id="card-(\d+)" class="ea-item ea-card"', response.text)
    return [int(run_id) for run_id in found]


def buttons(response):
    return re.findall(r"<button[^>]* data-verdict[^>]*>([^<]+)", response.text)


def send(client, run, verdict, headers=HTMX, query="", **fields):
    data = {"digest": run.digest, "verdict": verdict, **fields}
    return client.post(url("card", run.pk) + query, data, headers=headers)


def make_image(name="oak.png"):
    pixels = BytesIO()
    Pillow.linear_gradient("L").resize((1600, 1200)).save(pixels, "PNG")
    return Image.objects.create(file=ContentFile(pixels.getvalue(), name))


@pytest.fixture
def desk(approver):
    return client_of(approver)


@pytest.fixture
def make_cards(fake, editor):
    def make(count, requester=editor, teaser="Solid oak.", **fields):
        keys = [product.pk for product in make_products(count, **fields)]
        runs = []
        for start in range(0, count, 20):
            chunk = keys[start : start + 20]
            fake.script(*(call(teaser=teaser) for _ in chunk))
            runs += start_batch(fresh(requester), "write_teaser", Product, chunk).runs
        return runs

    return make
