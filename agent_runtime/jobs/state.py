"""What every job with tools keeps from step to step."""

from dataclasses import dataclass

# A model's label and a primary key. It outlives both the record and the model.
Reference = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Opening:
    """What the model was shown of the subject."""

    # Empty unless the card is to warn of a changed source.
    fingerprint: str = ""
    # The subject's fields that a plan may quote.
    fields: tuple[str, ...] = ()
    has_images: bool = False
    # The requester may not see all that the job reads.
    is_partial: bool = False
    is_shortened: bool = False


@dataclass(frozen=True, kw_only=True)
class ToolState:
    tools: tuple[str, ...] = ()
    opening: Opening = Opening()
    # Stored, since the provider may be a real language model by the time the card is read.
    is_offline: bool = False
    # Deleted records whose names and values have been removed from the run.
    erased: tuple[Reference, ...] = ()
