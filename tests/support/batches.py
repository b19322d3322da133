"""Conditions under which batches start."""

import pytest
from django import forms

from tests.apps.shop.models import Category, Product


@pytest.fixture
def no_workers(settings):
    """Celery is on, and nobody takes its messages."""
    settings.AGENT_USE_CELERY = True
    settings.AGENT_RUNNER = "agent_runtime.runners.Command"


@pytest.fixture
def hide_secrets(monkeypatch, product_admin):
    def hide():
        listed = Product.objects.exclude(title__startswith="Secret")
        monkeypatch.setattr(product_admin, "get_queryset", lambda request: listed.all())

    return hide


@pytest.fixture
def with_choice(add_action):
    class Choices(forms.Form):
        category = forms.ModelChoiceField(Category.objects.order_by("code"))

    return add_action(reads=["title"], writes=["teaser"], form=Choices)
