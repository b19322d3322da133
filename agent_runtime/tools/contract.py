"""What a tool is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from django.conf import settings
from django.db.models import Model, Q
from django.utils.translation import get_language_info

from agent_runtime.hosts.access import Access
from agent_runtime.models.states import Declined
from agent_runtime.models.subjects import unseen_record
from agent_runtime.providers.trust import DataClass
from agent_runtime.records.rights import field_refusal
from agent_runtime.records.sources import Source, read_sources
from agent_runtime.tools.groups import GROUP_DATA_CLASSES, Group

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise
    from pydantic import BaseModel

M = TypeVar("M", bound=Model)


class Effect(StrEnum):
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """What the server has bound. None of it comes from the model."""

    access: Access
    subject: Any = None
    choices: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    # The subject's fields that are to stay as they are.
    keep: Collection[str] = ()

    def find(self, model: type[M], key: Any) -> M:
        """Raises `Declined` if the record is missing or the user may not see it."""
        if (record := self.access.record(model, key)) is None:
            raise Declined(unseen_record())
        return record

    def require(self, record: Model, fields: Collection[str] = ()) -> None:
        """Raises `Declined` unless the user may add or change the record, with these fields.

        Every write is checked anyway. Asking in `check()` saves the request.
        """
        listed = record if record._state.adding else self.access.as_listed(record)
        if refusal := field_refusal(self.access, listed, fields) if listed else unseen_record():
            raise Declined(refusal)


@dataclass(frozen=True, slots=True)
class Write:
    """Values for one record: the subject, or a record, new or not, that points at it."""

    record: Model
    values: Mapping[str, Any]
    _: KW_ONLY
    html: Collection[str] = ()
    # For a translation or rewrite: written field to the subject's field it is made from.
    originals: Mapping[str, str] = field(default_factory=dict)
    # Foreign keys whose old and new target the user must also be allowed to change.
    moves: Collection[str] = ()


class Tool(ABC):
    name: str
    # For people, where the tool declares no action. They default to name and description.
    label: "StrOrPromise" = ""
    summary: "StrOrPromise" = ""
    # For the model. Editors read the action's description instead.
    description: str
    arguments: "type[BaseModel]"
    group: str
    effect: ClassVar[Effect]
    # Needed on top of the rights that the host gives on records, as "app_label.codename".
    permission: str = ""

    @property
    def data_class(self) -> DataClass:
        """A group that we know nothing about may handle anything."""
        return GROUP_DATA_CLASSES.get(self.group, DataClass.CONFIDENTIAL)

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return self.arguments

    def permits(self, access: Access) -> bool:
        return not self.permission or bool(access.user.has_perm(self.permission))


class ReadTool(Tool):
    effect = Effect.READ

    @abstractmethod
    def read(self, context: Context, arguments: Any) -> Any:
        """Return JSON values that `context.access` may see."""


class WriteTool(Tool):
    """Says what to write. The runtime validates, previews, writes and undoes it."""

    effect = Effect.WRITE
    group: str = Group.EDITING
    # The models whose records it can be bound to, as "app_label.Model".
    binds: Sequence[str]
    # How to do the job well, for the model.
    instruction: str = ""
    # What the model is shown of the subject, how relations are narrowed, and what is markup.
    reads: Sequence[str] = ()
    where: Mapping[str, Q] = {}
    html: Collection[str] = ()
    # The subject's own fields that it writes.
    writes: Sequence[str] = ()
    # Whether quoting the record makes a fair proposal, so that `Offline` can do the job.
    extractive: bool = False

    @abstractmethod
    def propose(self, context: Context, arguments: Any) -> Sequence[Write]:
        """Turn arguments into writes, without saving. It is asked again at the verdict."""

    def check(self, context: Context) -> None:
        """Raise `Declined` if the job is pointless for this subject, before anything is spent."""

    def get_reads(self, model: type[Model]) -> Sequence[str]:
        return self.reads

    def originals(self, subject: Model) -> Collection[str]:
        """The subject's fields that it translates or rewrites. These are never shortened."""
        return ()

    def creates(self, model: type[Model]) -> Collection[type[Model]]:
        """The models that it adds records to, for a subject of `model`."""
        return ()

    def language(self, context: Context) -> str:
        """The code of the language to write in, or "" for that of the record's own text."""
        codes = (getattr(context.subject, name, None) for name in ("language", "language_code"))
        return next((code for code in codes if isinstance(code, str) and code), "")

    def sources(self, access: Access, records: Sequence[Model]) -> list[Source]:
        paths = self.get_reads(type(records[0])) if records else ()
        return read_sources(access, records, paths, self.where)

    def binds_to(self, model: type[Model] | None) -> bool:
        """A proxy's records count as those of the model it stands for."""
        if model is None:
            return False
        labels = {model._meta.label_lower, (model._meta.concrete_model or model)._meta.label_lower}
        return any(label.lower() in labels for label in self.binds)


def language_name(code: str) -> str:
    """In English, for the model."""
    try:
        return str(get_language_info(code.lower().replace("_", "-"))["name"])
    except KeyError:
        return str(dict(settings.LANGUAGES).get(code, code))
