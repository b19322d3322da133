"""What an empty database gets, so that there is something to try."""

from io import StringIO

from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.db import transaction
from django.utils.crypto import get_random_string

from editor_site.content.models import Image, Page

WRITERS = [
    "update_page_metadata",
    "set_file_alternative_text",
    "create_translation_draft",
    "create_content_element_draft",
    "move_content_element",
    "create_page_draft",
    "attach_file_to_content_element",
]
DAILY_REQUESTS = 1000
# People copy these passwords from a terminal, so look-alike characters are left out.
PASSWORD_CHARACTERS = "abcdefghjkmnpqrstuvwxyz23456789"


@transaction.atomic
def set_up_if_empty() -> dict[str, str]:
    """Return the new users' passwords by username, or nothing if the database is in use."""
    if User.objects.exists() or Page.objects.exists() or Image.objects.exists():
        return {}
    from editor_site.content.samples import load_samples

    call_command(
        "configure_agent", daily_requests=DAILY_REQUESTS, enable=WRITERS, stdout=StringIO()
    )
    content = Permission.objects.filter(content_type__app_label="content")
    approve = Permission.objects.get(
        content_type__app_label="approvals", codename="approve_proposal"
    )
    editors = group("Editors", *content.exclude(codename__startswith="delete_"))
    approvers = group("Approvers", *content, approve)
    passwords = {
        "editor": create_staff("editor", editors),
        "approver": create_staff("approver", approvers),
        "admin": create_staff("admin", is_superuser=True),
    }
    # Last, because a rollback cannot take back the image files.
    load_samples()
    return passwords


def group(name: str, *permissions: Permission) -> Group:
    group, _ = Group.objects.get_or_create(name=name)
    group.permissions.add(*permissions)
    return group


def create_staff(username: str, *groups: Group, is_superuser: bool = False) -> str:
    password = get_random_string(16, PASSWORD_CHARACTERS)
    user = User.objects.create_user(
        username, password=password, is_staff=True, is_superuser=is_superuser
    )
    user.groups.set(groups)
    return password
