"""Tasks, their tools and their configurations."""

import pytest
from pydantic import BaseModel

from agent_runtime.api import Group, ReadTool, open_conversation, start_task
from agent_runtime.models import Configuration, LanguageModel, Run
from approvals.api import approve
from tests.conftest import fresh

PLAN = "1. Look.\n2. Write the teaser."
TOOLS = ["look", "write_teaser"]


class Look(ReadTool):
    name = "look"
    label = "Look"
    description = "Look."
    group = Group.CONTENT

    class arguments(BaseModel):
        pass

    def __init__(self):
        self.reads = 0

    def read(self, context, arguments):
        self.reads += 1
        return "Seen."


def latest():
    return Run.objects.latest("pk")


def approve_latest(approver, **options):
    run = latest()
    return approve(fresh(approver), run.pk, run.digest, **options)


def other_configuration(name="other", **fields):
    model = LanguageModel.objects.create(name=f"{name}-model")
    return Configuration.objects.create(name=name, model=model, max_output_tokens=500, **fields)


@pytest.fixture
def look(add_tool):
    return add_tool(Look())


@pytest.fixture(params=["tools", "raw"])
def planner(request, fake, configure):
    """Each kind of planner, with no pause for the plan."""
    configure(planner=request.param, review_plan=False)
    return request.param


@pytest.fixture
def conversation(editor, product):
    return open_conversation(editor, product)


@pytest.fixture
def start(editor, conversation, look):
    def start(text="Get this ready.", tools=TOOLS, **options):
        return start_task(fresh(editor), conversation, text, tools, **options)

    return start
