from django.contrib.admin import AdminSite


def install(site: AdminSite) -> None:
    pass
