import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "editor_site.settings")

app = Celery("editor_site")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
# The current app is per thread, and the web server's threads send tasks too.
app.set_default()
