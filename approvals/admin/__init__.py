from django.contrib import admin

from approvals.admin import desk, oversight


def install(site: admin.AdminSite) -> None:
    desk.install(site)
    oversight.install(site)


install(admin.site)
