"""A host's Celery app: Celery's defaults, a task of its own, and only the broker's address set."""

import os

import redis
from celery import Celery
from celery.signals import task_prerun

app = Celery("host", broker=os.environ["CELERY_BROKER_URL"])
app.config_from_object("django.conf:settings", namespace="HOST_CELERY")
app.autodiscover_tasks()


@app.task(name="host.own")
def own():
    pass


@task_prerun.connect
def count_message(task, **kwargs):
    redis.Redis.from_url(app.conf.broker_url).incr(f"started:{task.name}")
