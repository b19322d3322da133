from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks import work
from benchmarks.peers.base import AsyncPeer


class Contestant(AsyncPeer):
    def __init__(self, url, folder, closing_reply):
        super().__init__(url, folder, closing_reply)
        model = OpenAIChatModel(work.MODEL, provider=OpenAIProvider(base_url=url, api_key="none"))
        self.agent = Agent(
            model,
            name="bench",
            deps_type=int,
            instructions=work.INSTRUCTION,
            output_type=[str, DeferredToolRequests],
        )

        @self.agent.tool(requires_approval=True)
        async def save_description(context: RunContext[int], description: str) -> str:
            """Save it."""
            return self.write(context.deps, description)

    async def suspend(self, key):
        result = await self.agent.run(self.prompt(key), deps=key)
        self.keep(key, ConversationTypeAdapter.dump_json(result.conversation))

    async def resume(self, key):
        conversation = ConversationTypeAdapter.validate_json(self.kept(key))
        verdicts = conversation.deferred_tool_requests.build_results(approve_all=True)
        options = {"conversation": conversation, "deferred_tool_results": verdicts, "deps": key}
        if self.closing_reply:
            result = await self.agent.run(**options)
            self.keep(key, ConversationTypeAdapter.dump_json(result.conversation))
            return
        async with self.agent.iter(**options) as run:
            # Leaving the loop here stops it between the tool and the next request.
            async for node in run:
                if Agent.is_model_request_node(node):
                    break
            self.keep(key, run.all_messages_json())
