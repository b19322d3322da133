"""What the jobs that use tools have in common, and the agent's job."""

from agent_runtime.jobs.approval import Approved, Consent
from agent_runtime.jobs.base import (
    MAX_CORRECTION_LENGTH,
    ToolJob,
    as_explanation,
    job_of,
    still_invalid,
)
from agent_runtime.jobs.ceilings import Ceilings
from agent_runtime.jobs.fit import before_mark, misfit
from agent_runtime.jobs.opening import images_of, without_markup, write_opening
from agent_runtime.jobs.rework import begin_rework
from agent_runtime.jobs.state import Opening, Reference, ToolState

__all__ = [
    "MAX_CORRECTION_LENGTH",
    "Approved",
    "Ceilings",
    "Consent",
    "Opening",
    "Reference",
    "ToolJob",
    "ToolState",
    "as_explanation",
    "before_mark",
    "begin_rework",
    "images_of",
    "job_of",
    "misfit",
    "still_invalid",
    "without_markup",
    "write_opening",
]
