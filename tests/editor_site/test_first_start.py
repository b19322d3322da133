import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import Group, User

from editor_site.content.models import Page
from editor_site.first_start import set_up_if_empty

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("media_folder")]


def test_each_user_gets_the_rights_of_their_role():
    editor, approver, admin = (
        authenticate(username=username, password=password)
        for username, password in set_up_if_empty().items()
    )
    models = ["page", "contentelement", "image"]
    assert editor.get_all_permissions() == {
        f"content.{action}_{model}" for action in ["view", "add", "change"] for model in models
    }
    assert approver.get_all_permissions() - editor.get_all_permissions() == {
        "approvals.approve_proposal",
        *(f"content.delete_{model}" for model in models),
    }
    assert [user.is_superuser for user in (editor, approver, admin)] == [False, False, True]


def test_a_database_with_a_user_is_left_alone(admin_user):
    assert set_up_if_empty() == {}
    assert not Page.objects.exists()


def test_a_database_with_content_is_left_alone(new_page):
    new_page()
    assert set_up_if_empty() == {}
    assert not User.objects.exists()


def test_a_failed_set_up_leaves_the_database_empty(media_folder):
    media_folder.write_text("a file where the folder should be")
    with pytest.raises(NotADirectoryError):
        set_up_if_empty()
    assert not User.objects.exists()
    assert not Group.objects.exists()
