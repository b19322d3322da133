"""Reading, checking and writing records within a user's rights."""

from agent_runtime.records.images import UnusableImage, load_image
from agent_runtime.records.refusals import Invalid, Refused, Why
from agent_runtime.records.rights import field_refusal, later_refusal
from agent_runtime.records.sources import Source, read_sources
from agent_runtime.records.validation import require_savable
from agent_runtime.records.writing import revert

__all__ = [
    "Invalid",
    "Refused",
    "Source",
    "UnusableImage",
    "Why",
    "field_refusal",
    "later_refusal",
    "load_image",
    "read_sources",
    "require_savable",
    "revert",
]
