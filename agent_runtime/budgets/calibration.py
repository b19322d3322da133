"""Providers count input differently, so reservations follow what a model has really billed."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from django.db.models import Q

from agent_runtime.models import LanguageModel
from agent_runtime.providers.messages import Request, Usage
from agent_runtime.providers.tokens import tokens_of_images


class Observation(NamedTuple):
    model: LanguageModel
    request: Request
    counted: int
    usage: Usage | None


def is_measured(model: LanguageModel, request: Request) -> bool:
    return (
        model.image_token_factor if tokens_of_images(request) else model.hidden_tokens
    ) is not None


def input_to_reserve(model: LanguageModel | None, request: Request, counted: int) -> int:
    if model is None:
        return counted
    for_images = tokens_of_images(request) * ((model.image_token_factor or 1) - 1)
    return counted + (model.hidden_tokens or 0) + ceil(for_images)


def calibrate(observations: Iterable[Observation]) -> None:
    """The figures only rise, so that a reservation stays the most that a request can spend."""
    highest: dict[tuple[int, str], float] = {}
    for model, request, counted, usage in observations:
        excess = max(usage.input_tokens - counted, 0) if usage else 0
        name, value = "hidden_tokens", float(excess)
        if images := tokens_of_images(request):
            name, value = "image_token_factor", 1 + excess / images
        if (known := getattr(model, name)) is None or value > known:
            highest[model.pk, name] = max(value, highest.get((model.pk, name), 0))
    for (key, name), value in highest.items():
        is_lower = Q(**{name: None}) | Q(**{f"{name}__lt": value})
        LanguageModel.objects.filter(is_lower, pk=key).update(**{name: value})
