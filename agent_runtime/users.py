from typing import Any, TypeAlias

# The host chooses its user model, and the admin relies on more than any base class declares.
User: TypeAlias = Any


def display_name(user: User) -> str:
    """Stored beside each reference to a user, so that the audit outlives the account."""
    return str(user.get_username())[:255]


def is_superuser(user: User) -> bool:
    return bool(getattr(user, "is_superuser", False))
