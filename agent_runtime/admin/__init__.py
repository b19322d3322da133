from django.contrib import admin

from agent_runtime.admin.pages import register_missing


def install(site: admin.AdminSite) -> None:
    register_missing(site, {})


install(admin.site)
