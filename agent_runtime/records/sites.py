"""Which admin site a stored site name means."""

from django.contrib import admin
from django.contrib.admin.sites import all_sites
from django.db import models

# Names need not be unique: a custom site often shares "admin" with the unused default one.
_enrolled: dict[str, admin.AdminSite] = {}
_subject_admins: list["admin.ModelAdmin[models.Model]"] = []


def enrol(model_admin: "admin.ModelAdmin[models.Model]") -> None:
    """Note that this admin offers its records as subjects."""
    _enrolled[model_admin.admin_site.name] = model_admin.admin_site
    _subject_admins.append(model_admin)


def subject_admins() -> list["admin.ModelAdmin[models.Model]"]:
    return [
        each
        for each in _subject_admins
        if each.admin_site.is_registered(each.model)
        and each.admin_site.get_model_admin(each.model) is each
    ]


def get_site(name: str) -> admin.AdminSite | None:
    return _enrolled.get(name) or next((site for site in all_sites if site.name == name), None)


def site_name_for(model: type[models.Model] | None) -> str:
    """For callers that come through no site: the first that offers the model."""
    sites = (each.admin_site for each in subject_admins() if model in (None, each.model))
    return next(sites, admin.site).name
