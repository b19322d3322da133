from django.contrib import admin
from django.http import HttpResponse
from django.urls import include, path

from editor_site.health import health

urlpatterns = [
    path("admin/", admin.site.urls),
    path("health/", health, name="health"),
    # Browsers ask for this unprompted, and a 404 would be logged as a warning.
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    path("", include("editor_site.content.urls")),
]
