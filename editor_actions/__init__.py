APPS = [
    "agent_runtime",
    "approvals",
    "editor_actions",
    "editor_assets",
    "editor_assets.htmx",
]
