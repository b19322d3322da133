"""Cards, and the inbox that shows them."""

import html
import re
from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.test import Client
from django.urls import reverse
from PIL import Image as Pillow
from playwright.sync_api import expect

from agent_runtime.api import Access, open_conversation, start_task
from editor_actions.api import start_batch
from editor_site.content.models import Image
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products, signed_in_page
from tests.fake_provider import call, text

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


def ready(page, run=None):
    """Wait as a reader would: until the card has the focus and has stopped moving."""
    if run:
        expect(page.locator(f"#card-{run.pk}")).to_be_focused()
    expect(page.locator("#desk:not([data-held])")).to_be_attached()


def press(page, key, run):
    ready(page, run)
    page.keyboard.press(key)


def make_image(name="oak.png"):
    pixels = BytesIO()
    Pillow.linear_gradient("L").resize((1600, 1200)).save(pixels, "PNG")
    return Image.objects.create(file=ContentFile(pixels.getvalue(), name))


@pytest.fixture
def desk(approver):
    return client_of(approver)


@pytest.fixture
def open_inbox(chromium, live_server, approver):
    def open_page(user=approver, query="", **context):
        page = signed_in_page(chromium, live_server, user, **context)
        page.goto(INBOX + query)
        return page

    return open_page


@pytest.fixture
def start_plan(fake, editor, product, add_action):
    """Start a task whose plan waits, and whose executor will give these answers."""

    def start(*answers):
        add_action(reads=["title"], writes=["sku"])
        fake.script(text("Write both."), *answers)
        access = Access(fresh(editor), "admin")
        conversation = open_conversation(access, product)
        return start_task(access, conversation, "Get it ready.", ["write_teaser", "job"])

    return start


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
