"""Each is sent after the commit. A receiver's error is logged and changes nothing."""

from django.dispatch import Signal

from agent_runtime.signals import suspended

__all__ = ["applied", "decided", "suspended"]

# Any verdict, undo included, with `run` and `verdict`.
decided = Signal()

# Records were written, with `run`, `verdict` and the stored `changes`.
applied = Signal()
