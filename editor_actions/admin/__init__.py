from django.contrib import admin

from editor_actions.admin.installation import install
from editor_actions.admin.mixin import EditorActionsMixin

__all__ = ["EditorActionsMixin", "install"]

install(admin.site)
