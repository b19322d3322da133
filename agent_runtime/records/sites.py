"""Which admin site a stored site name means."""

from django.contrib import admin
from django.contrib.admin.sites import all_sites
from django.contrib.admin.utils import quote
from django.db import models
from django.urls import NoReverseMatch, reverse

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


def record_url(site_name: str, record: models.Model) -> str:
    """The record's change page, or "" if the site has none."""
    name = f"admin:{record._meta.app_label}_{record._meta.model_name}_change"
    try:
        return reverse(name, args=[quote(record.pk)], current_app=site_name)
    except NoReverseMatch:
        return ""
