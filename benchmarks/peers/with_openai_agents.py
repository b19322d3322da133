import agents
from openai import AsyncOpenAI

from benchmarks import work
from benchmarks.peers.base import AsyncPeer

agents.set_tracing_disabled(True)


class Contestant(AsyncPeer):
    def __init__(self, url, folder, closing_reply):
        super().__init__(url, folder, closing_reply)

        @agents.function_tool(needs_approval=True)
        async def save_description(run: agents.RunContextWrapper[dict], description: str) -> str:
            """Save it."""
            return self.write(run.context["key"], description)

        client = AsyncOpenAI(base_url=url, api_key="none")
        self.agent = agents.Agent(
            name="bench",
            instructions=work.INSTRUCTION,
            model=agents.OpenAIChatCompletionsModel(work.MODEL, client),
            tools=[save_description],
            tool_use_behavior="run_llm_again" if closing_reply else "stop_on_first_tool",
        )

    async def suspend(self, key):
        result = await agents.Runner.run(self.agent, self.prompt(key), context={"key": key})
        self.keep(key, result.to_state().to_string())

    async def resume(self, key):
        state = await agents.RunState.from_string(self.agent, self.kept(key))
        state.approve(*state.get_interruptions())
        self.keep(key, (await agents.Runner.run(self.agent, state)).to_state().to_string())
