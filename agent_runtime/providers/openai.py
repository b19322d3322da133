"""What OpenAI's two wire formats share."""

import base64

import httpx

from agent_runtime.providers.adapter import Adapter
from agent_runtime.providers.messages import Image, Request, Usage
from agent_runtime.providers.wire import Json

AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")
# Left to the default, newer models bill an image at its full resolution.
IMAGE_DETAIL = "high"


class OpenAIAdapter(Adapter):
    default_base_url = "https://api.openai.com/v1"

    def _authentication(self, url: httpx.URL, api_key: str) -> dict[str, str]:
        if url.host.endswith(AZURE_DOMAINS):
            return {"api-key": api_key}
        return {"authorization": f"Bearer {api_key}"}

    def _base_path(self, host: str, path: str) -> str:
        if host.endswith(AZURE_DOMAINS) and path in {"", "/openai"}:
            return "/openai/v1"
        return super()._base_path(host, path)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}"


def tool_options(request: Request) -> Json:
    options: Json = {}
    if request.force_call:
        # Not the form that names the tool, which llama.cpp ignores.
        options["tool_choice"] = "required"
    if request.single_call:
        options["parallel_tool_calls"] = False
    return options


def read_usage(usage: Json, input_name: str, output_name: str) -> Usage:
    details = usage.get(f"{input_name}_details") or {}
    # Gemini counts thinking only in the total.
    rest_of_total = (usage.get("total_tokens") or 0) - usage[input_name]
    return Usage(
        input_tokens=usage[input_name],
        output_tokens=max(usage[output_name], rest_of_total),
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )
