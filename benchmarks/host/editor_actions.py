from benchmarks import work
from editor_actions.api import FieldAction, register

register(
    FieldAction(
        name="save_description",
        label="Write description",
        description="One sentence for search results.",
        model="host.Article",
        reads=["title", "body"],
        writes=["description"],
        instruction=work.INSTRUCTION,
    )
)
