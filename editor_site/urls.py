from django.contrib import admin
from django.urls import include, path

from editor_site.health import health

urlpatterns = [
    path("admin/", admin.site.urls),
    path("health/", health, name="health"),
    path("", include("editor_site.content.urls")),
]
