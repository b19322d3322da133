from functools import cache

from django import template
from django.contrib.staticfiles import finders
from django.templatetags.static import static

from agent_runtime.text.amounts import count, money

register = template.Library()
register.filter(count)
register.filter(money)


@register.simple_tag
def htmx_url() -> str:
    """django-htmx's own tag adds a script under DEBUG that would replace a page on an error."""
    return static(_htmx_file())


@cache
def _htmx_file() -> str:
    # Its name since django-htmx 1.28, and before.
    name = "django_htmx/htmx-2.min.js"
    return name if finders.find(name) else "django_htmx/htmx.min.js"
