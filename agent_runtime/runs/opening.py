"""A run's first message: the subject's text, read with the requester's rights."""

import json
from collections.abc import Collection
from typing import Any

from django.db.models import Model
from django.db.models.constants import LOOKUP_SEP
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits, strictest
from agent_runtime.budgets.tokens import rough_tokens
from agent_runtime.guardrails.checks import guard_input
from agent_runtime.providers.messages import Message
from agent_runtime.records.changes import concrete_field
from agent_runtime.records.fields import is_filled, own_text
from agent_runtime.records.markup import visible_text
from agent_runtime.records.rights import field_refusal
from agent_runtime.records.sources import Source, Tree, read_sources
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.requests import input_bound, next_request
from agent_runtime.runs.states import Role
from agent_runtime.tools.contract import Declined, WriteTool, language_name
from agent_runtime.tools.groups import DataClass

# Below this many characters, what is left of a record is not worth a request.
SHORTEST_SOURCE = 100


def fields_to_keep(tool: WriteTool, subject: Model) -> list[str]:
    """For "only empty fields": the filled ones. Raises `Declined` if that is all of them."""
    filled = [name for name in tool.writes if is_filled(subject, name)]
    if filled and len(filled) == len(tool.writes):
        raise Declined(gettext("Already filled."))
    return filled


def open_action(active: ActiveRun, source: Source | None = None) -> None:
    """Raises `Declined`, before anything is spent, if the job cannot be done on the subject."""
    run, (tool,), subject = active.run, active.writers, active.context.subject
    if refusal := field_refusal(active.gate.access, subject, tool.writes):
        raise Declined(refusal)
    run.options = {"label": active.gate.policy.lasting_label(tool.name), **run.options}
    if run.options.get("only_empty"):
        run.options = {**run.options, "keep": fields_to_keep(tool, subject)}
    tool.check(active.context)
    source = source or tool.sources(active.gate.access, [subject])[0]
    active.images = active.load_images(source)
    originals = tool.originals(subject)
    _require_originals(subject, originals, source.values)
    if source.is_partial:
        run.options = {**run.options, "partial": True}
    if tool.get_reads(type(subject)) and not (source.values or source.images):
        raise Declined(gettext("The record has no text to work from."))
    run.source_fingerprint = source.fingerprint
    brief = {
        "language": language_name(code) if (code := tool.language(active.context)) else None,
        "note": run.note,
        "choices": run.choices,
    }
    record = _without_markup(source.values, set(tool.html).difference(originals), "")
    _open(active, brief, record, originals)


def open_task(active: ActiveRun) -> None:
    run, subject = active.run, active.subject
    if subject is None:
        run.append(Message(role="user", text=run.note))
        return
    # The gate asks this for tools, but a planner may have none and still be shown the record.
    if not active.configuration.provider.trust_zone.admits(DataClass.EDITORIAL):
        raise Declined(gettext("The provider is not trusted with the text of records."))
    record = read_sources(active.gate.access, [subject], own_text(type(subject)))[0].values
    run.options = {**run.options, "read": list(record)}
    for tool in active.writers:
        source = tool.sources(active.gate.access, [subject])[0]
        try:
            active.images = active.load_images(source) or active.images
        except Declined:
            # Without the pixels, the model could only invent what they show.
            del active.tools[tool.name]
            run.tools = list(active.tools)
        else:
            record = source.values | record
    originals = {name for tool in active.writers for name in tool.originals(subject)}
    _require_originals(subject, originals, record)
    _open(
        active, {"id": str(subject.pk), "task": run.note, **run.options["brief"]}, record, originals
    )


def open_run(active: ActiveRun) -> None:
    if active.run.role != Role.ACTION:
        return open_task(active)
    return open_action(active)


def reopen(active: ActiveRun) -> None:
    """Replace the opening with the record as it is now, which is what the approver has read."""
    run = active.run
    first, *rest = earlier = run.transcript
    run.shortened = False
    try:
        open_run(active)
        guard_opening(active, "")
    except BaseException:
        run.transcript = earlier
        raise
    if run.transcript != [first]:
        # A provider's signatures on its earlier turns hold only for the earlier opening.
        rest = [{key: value for key, value in each.items() if key != "echo"} for each in rest]
    run.transcript = [*run.transcript, *rest]


def guard_opening(active: ActiveRun, system_prompt: str) -> None:
    """Judge the opening as its own words: JSON's escapes would hide a line's start."""
    text = active.run.transcript[0].get("text", "")
    texts = _strings(json.loads(text)) if active.subject else [text]
    guard_input([system_prompt, "\n".join(texts)], active.configuration)


def _require_originals(subject: Model, originals: Collection[str], record: Tree) -> None:
    """Without the text that it is to translate or rewrite, the model would invent one."""
    for name in originals:
        if name not in record and is_filled(subject, name):
            label = concrete_field(type(subject), name).verbose_name
            message = gettext("The admin does not show you “%(field)s”, which the tool needs.")
            raise Declined(message % {"field": label})


def _open(active: ActiveRun, brief: Tree, record: Tree, originals: Collection[str]) -> None:
    run = active.run
    if active.images:
        run.options = {**run.options, "images": True}
    with translation.override(None):
        kind = str(active.context.subject._meta.verbose_name)
    brief = {"type": kind, **{name: value for name, value in brief.items() if value}}
    room = _input_room(active)
    whole = {name: record[name] for name in originals if name in record}
    rest = {name: value for name, value in record.items() if name not in whole}
    length = sum(map(len, _strings(rest)))
    while True:
        run.transcript = []
        run.append(Message(role="user", text=_dumps({**brief, "record": record})))
        tokens = input_bound(active, next_request(active))
        if tokens <= room:
            break
        length = int(length * room / tokens * 0.95)
        if length < SHORTEST_SOURCE:
            raise Declined(gettext("The record is too long for this model."))
        record = _clip(rest, length)[0] | whole
        run.shortened = True
    # The rough count errs high, so it is discounted before it refuses anything.
    answer = sum(rough_tokens(str(text)) for text in whole.values()) * 2 // 3
    if 0 < active.configuration.max_output_tokens < answer and run.role == Role.ACTION:
        raise Declined(gettext("The text is too long for the configuration's output ceiling."))


def _input_room(active: ActiveRun) -> int:
    """Leave space for an answer and for the corrective retry that repeats it."""
    configuration, limits = active.configuration, Limits(**active.run.limits)
    context = configuration.context_size
    answer = min(configuration.max_output_tokens or context, context // 4)
    # A task's root is shared, and its opening is sent again in every round.
    share = 2 if active.run.role == Role.ACTION else 6
    # A small root stops a run by itself, and says so more plainly than "too long".
    by_root = max(limits.root_tokens // share, 8192) if limits.root_tokens else 0
    return strictest(context - 2 * answer, by_root)


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _strings(value: Any, name: str = "") -> list[str]:
    """Each value as "name: value", since a name such as `api_key` is what gives a secret away."""
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in _strings(each, key)]
    if isinstance(value, list):
        return [text for each in value for text in _strings(each, name)]
    return [f"{name}: {value}"]


def _without_markup(value: Any, html: Collection[str], path: str) -> Any:
    """Tags cost tokens and add nothing to a summary."""
    if isinstance(value, dict):
        prefix = path + LOOKUP_SEP if path else ""
        return {name: _without_markup(each, html, prefix + name) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_markup(each, html, path) for each in value]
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
