from django.urls import path

from editor_site.content import views

app_name = "content"

urlpatterns = [
    path("", views.index, name="index"),
    path("pages/<int:pk>/<str:slug>/", views.page, name="page"),
    path("media/<path:name>", views.image, name="image"),
]
