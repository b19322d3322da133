from django import template

from agent_runtime.text.amounts import count, money

register = template.Library()
register.filter(count)
register.filter(money)
