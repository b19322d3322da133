from typing import Any

from agent_runtime.records.sites import enrol


class EditorActionsMixin:
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        enrol(self)  # type: ignore[arg-type]
