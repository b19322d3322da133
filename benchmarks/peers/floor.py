"""The least that the job can cost: httpx and sqlite3, with no check of any kind."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import work
from benchmarks.peers.base import Peer

PARAMETERS = {
    "type": "object",
    "properties": {"description": {"type": "string"}},
    "required": ["description"],
}
FUNCTION = {"name": "save_description", "description": "Save it.", "parameters": PARAMETERS}


class Contestant(Peer):
    def __init__(self, url, folder, closing_reply):
        super().__init__(url, folder, closing_reply)
        self.http, self.threads = httpx.Client(), ThreadPoolExecutor(work.BATCH)

    def ask(self, messages):
        tools = [{"type": "function", "function": FUNCTION}]
        body = {"model": work.MODEL, "messages": messages, "tools": tools}
        answer = self.http.post(f"{self.url}/chat/completions", json=body).json()
        return [*messages, answer["choices"][0]["message"]]

    def suspend(self, key):
        opening = [("system", work.INSTRUCTION), ("user", self.prompt(key))]
        messages = [{"role": role, "content": text} for role, text in opening]
        self.keep(key, json.dumps(self.ask(messages)))

    def propose(self, keys):
        list((self.threads.map if len(keys) > 1 else map)(self.suspend, keys))

    def approve_one(self, key):
        messages = json.loads(self.kept(key))
        call = messages[-1]["tool_calls"][0]
        result = self.write(key, **json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        self.keep(key, json.dumps(self.ask(messages) if self.closing_reply else messages))
