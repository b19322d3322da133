from django import template
from django.utils.safestring import SafeString

register = template.Library()


@register.filter
def sanitised(html: str) -> SafeString:
    # The system checks load every tag library, and start-up has no use for nh3.
    import nh3

    return SafeString(nh3.clean(html))
