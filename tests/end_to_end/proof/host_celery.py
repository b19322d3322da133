"""A host's Celery app: Celery's defaults, a task of its own, and only the broker's address set."""

import os
import time

import redis
from celery import Celery
from celery.signals import task_failure, task_prerun

app = Celery("host", broker=os.environ["CELERY_BROKER_URL"])
app.config_from_object("django.conf:settings", namespace="HOST_CELERY")
app.autodiscover_tasks()


@app.task(name="host.own")
def own(seconds):
    time.sleep(seconds)


@task_prerun.connect
def count_start(task, **kwargs):
    redis.Redis.from_url(app.conf.broker_url).incr(f"started:{task.name}")


@task_failure.connect
def count_failure(sender, **kwargs):
    redis.Redis.from_url(app.conf.broker_url).incr(f"failed:{sender.name}")
