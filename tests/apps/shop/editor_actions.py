from editor_actions.api import FieldAction, register

register(
    FieldAction(
        name="write_teaser",
        label="Write teaser",
        description="One sentence for list pages.",
        model="shop.Product",
        reads=["title", "body"],
        writes=["teaser"],
        html=["body"],
        instruction="Write a one-sentence teaser.",
    )
)
