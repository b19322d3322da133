"""The main job through a real llama.cpp server: TEST_LLAMA_URL=... pytest -m llama -s"""

import os
import time

import pytest

from agent_runtime.models import LanguageModel
from approvals.api import undo
from tests.conftest import fresh, make_pages

pytestmark = pytest.mark.llama


# llama.cpp holds an answer to a JSON schema on its chat endpoint only.
@pytest.mark.parametrize(
    ("adapter", "calls_tools"),
    [("OpenAIChat", True), ("OpenAIResponses", True), ("Anthropic", True), ("OpenAIChat", False)],
)
def test_the_main_job(settings, configure, propose, accept, approver, adapter, calls_tools):
    options = {"base_url": os.environ["TEST_LLAMA_URL"], "extra_body": {"temperature": 0}}
    settings.AGENT_PROVIDERS = {
        "default": {"BACKEND": f"agent_runtime.providers.{adapter}", "OPTIONS": options}
    }
    model = LanguageModel.objects.create(name="local", context_size=4096, calls_tools=calls_tools)
    configure(model=model, max_output_tokens=150)
    (page,) = make_pages(1)
    started = time.monotonic()
    run = propose(page, "update_page_metadata")
    print(adapter, f"{time.monotonic() - started:.0f} s", run.outcome, run.transcript[1:])
    accept(run)
    assert fresh(page).seo_title
    assert fresh(page).description
    undo(approver, run.pk)
    assert not fresh(page).description
