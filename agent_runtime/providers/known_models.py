"""What can be found out about a language model, so that nobody has to type it."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from agent_runtime.conf import settings
from agent_runtime.providers.aliases import get_alias
from agent_runtime.providers.base import Provider

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# The fields of a language model, and their names in genai-prices.
PRICE_FIELDS = {
    "input_price": "input_mtok",
    "output_price": "output_mtok",
    "cache_read_price": "cache_read_mtok",
    "cache_write_price": "cache_write_mtok",
}
LIST_CURRENCY = "USD"


def missing_values(alias: str, name: str, given: Collection[str]) -> dict[str, Any]:
    """The known prices and context size, by the name of their field, except those `given`."""
    wanted = {"context_size", *PRICE_FIELDS}.difference(given)
    if PRICE_FIELDS.keys() & given:
        # List prices would not go with one that was typed.
        wanted.difference_update(PRICE_FIELDS)
    known = _known(get_alias(alias).backend, name) if wanted and alias in settings.PROVIDERS else {}
    return {field: value for field, value in known.items() if field in wanted}


def _known(backend: Provider, name: str) -> dict[str, Any]:
    if listed := backend.address and _listed(name, backend.address):
        return _values(listed)
    if size := backend.served_context(name):
        # No vendor's prices apply to a server of one's own.
        return {"context_size": size}
    # A gateway, which presumably passes on the prices of the model's maker.
    return _values(listed) if (listed := _listed(name, None)) else {}


def _listed(name: str, address: str | None) -> "ModelInfo | None":
    # Its list comes with the package, and takes a while to import.
    from genai_prices import Usage, calc_price

    with suppress(LookupError):
        return calc_price(Usage(), name, provider_api_url=address).model
    return None


def _values(model: "ModelInfo") -> dict[str, Any]:
    from genai_prices.types import TieredPrices

    # Some vendors are cheaper at night, and the meter must never show too little.
    now = datetime.now(UTC)
    hourly = [model.get_prices(now + timedelta(hours=hour)) for hour in range(24)]
    values: dict[str, Any] = {}
    sizes = [model.context_window] if model.context_window else []
    for field, key in PRICE_FIELDS.items():
        for price in (getattr(prices, key, None) for prices in hourly):
            if isinstance(price, TieredPrices):
                # Longer requests cost more for each token, so the context ends before them.
                sizes += [tier.start for tier in price.tiers]
                price = price.base
            if price is not None and settings.CURRENCY == LIST_CURRENCY:
                values[field] = max(round(Decimal(price), 6), values.get(field, 0))
    return values | ({"context_size": min(sizes)} if sizes else {})
