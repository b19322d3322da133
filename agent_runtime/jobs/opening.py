"""A run's first message: the subject's text, read with the requester's rights."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from django.db.models.constants import LOOKUP_SEP
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits, strictest
from agent_runtime.fields.base import kind_of
from agent_runtime.guardrails.checks import guard_input
from agent_runtime.jobs.state import Opening
from agent_runtime.models import Configuration
from agent_runtime.models.states import Declined
from agent_runtime.providers.messages import Image, Message
from agent_runtime.records.images import UnusableImage, load_image, measure_image
from agent_runtime.records.sources import Source, Tree
from agent_runtime.text.markup import visible_text

if TYPE_CHECKING:
    from agent_runtime.jobs.base import ToolJob

MAX_IMAGES = 4
# Below this many characters, what is left of a record is not worth a request.
SHORTEST_SOURCE = 100


def write_opening(
    job: "ToolJob[Any]",
    facts: Opening,
    brief: Tree,
    record: Tree,
    originals: Collection[str],
    sends: int,
) -> None:
    """Start the transcript, with `record` shortened if need be.

    The `originals` are to be translated or rewritten, and so stay whole. `sends` is how often the
    opening should fit into the root's token limit.
    """
    run, subject = job.run, job.subject
    for name in originals:
        # Without the original, the model would invent one.
        if name not in record and (kind := kind_of(type(subject), name)).is_filled(subject):
            message = gettext("The admin does not show you “%(field)s”, which the tool needs.")
            raise Declined(message % {"field": kind.field.verbose_name})
    with translation.override(None):
        brief = {"type": str(subject._meta.verbose_name)} | {k: v for k, v in brief.items() if v}
    facts, room = replace(facts, has_images=bool(job.images)), _input_room(job, sends)
    whole = {name: record[name] for name in originals if name in record}
    rest = {name: value for name, value in record.items() if name not in whole}
    length = sum(map(len, _strings(rest)))
    while True:
        run.transcript = [Message(role="user", text=_dumps({**brief, "record": record})).as_json()]
        job.forget_request()
        if (tokens := job.request.input_tokens) <= room:
            break
        length = int(length * room / tokens * 0.95)
        if length < SHORTEST_SOURCE:
            raise Declined(gettext("The record is too long for this model."))
        record, facts = _clip(rest, length)[0] | whole, replace(facts, is_shortened=True)
    job.keep(replace(job.state, opening=facts))


def guard(job: "ToolJob[Any]", system_prompt: str) -> None:
    """Judge the opening as plain text, since JSON's escapes would hide where a line starts."""
    text = job.run.transcript[0].get("text", "")
    texts = _strings(json.loads(text)) if job.subject else [text]
    guard_input([system_prompt, "\n".join(texts)], job.configuration)


def images_of(
    configuration: Configuration, source: Source, *, sizes_only: bool = False
) -> tuple[Image, ...]:
    if not source.images:
        return ()
    if not (configuration.model and configuration.model.sees_images):
        raise Declined(gettext("This needs a language model that sees images."))
    if len(source.images) > MAX_IMAGES:
        raise Declined(gettext("The record has more than %(n)d images.") % {"n": MAX_IMAGES})
    try:
        return tuple(map(measure_image if sizes_only else load_image, source.images))
    except UnusableImage as error:
        raise Declined(str(error)) from error


def _input_room(job: "ToolJob[Any]", sends: int) -> int:
    """Leave space for an answer and for the corrective retry that repeats it."""
    context, root = job.configuration.context_size, Limits(**job.run.limits).root_tokens
    answer = min(job.configuration.max_output_tokens or context, context // 4)
    # A very small root stops the run anyway, with a clearer message than "too long".
    return strictest(context - 2 * answer, max(root // sends, 8192) if root else 0)


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _strings(value: Any, name: str = "") -> list[str]:
    """Each value as "name: value", since a name such as `api_key` is what gives a secret away."""
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in _strings(each, key)]
    if isinstance(value, list):
        return [text for each in value for text in _strings(each, name)]
    return [f"{name}: {value}"]


def without_markup(value: Any, html: Collection[str], path: str = "") -> Any:
    """Tags cost tokens and add nothing to a summary."""
    if isinstance(value, dict):
        prefix = path + LOOKUP_SEP if path else ""
        return {name: without_markup(each, html, prefix + name) for name, each in value.items()}
    if isinstance(value, list):
        return [without_markup(each, html, path) for each in value]
    return visible_text(value) if path in html and isinstance(value, str) else value


def _clip(value: Any, length: int) -> tuple[Any, int]:
    """Keep about `length` characters from the start. Also returns how many are left over."""
    if isinstance(value, dict):
        kept = {}
        # Short fields first, so that a long body cannot push the title out.
        for name in sorted(value, key=lambda name: len(str(value[name]))):
            if length > 0:
                kept[name], length = _clip(value[name], length)
        return {name: kept[name] for name in value if name in kept}, length
    if isinstance(value, list):
        items = []
        for each in value:
            if length > 0:
                item, length = _clip(each, length)
                items.append(item)
        return items, length
    if isinstance(value, str) and len(value) > length:
        return value[:length] + "…", 0
    return value, length - len(str(value))
