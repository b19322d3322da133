from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from benchmarks import work
from benchmarks.peers.base import Peer, connect


class Contestant(Peer):
    def __init__(self, url, folder, closing_reply, **run_options):
        super().__init__(url, folder, closing_reply)

        @tool(return_direct=not closing_reply)
        def save_description(description: str, config: RunnableConfig) -> str:
            """Save it."""
            return self.write(int(config["configurable"]["thread_id"]), description)

        self.run_options = run_options
        self.agent = create_agent(
            ChatOpenAI(model=work.MODEL, base_url=url, api_key="none", use_responses_api=False),
            tools=[save_description],
            system_prompt=work.INSTRUCTION,
            middleware=[HumanInTheLoopMiddleware(interrupt_on={"save_description": True})],
            checkpointer=SqliteSaver(connect(self.path)),
        )

    def config(self, key):
        return {"configurable": {"thread_id": str(key)}, "max_concurrency": work.BATCH}

    def propose(self, keys):
        openings = [{"messages": [("user", self.prompt(key))]} for key in keys]
        self.agent.batch(openings, list(map(self.config, keys)), **self.run_options)

    def propose_all(self, keys, at_once):
        openings = [{"messages": [("user", self.prompt(key))]} for key in keys]
        configs = [{**self.config(key), "max_concurrency": at_once} for key in keys]
        results = self.agent.batch(openings, configs, return_exceptions=True)
        return sum(not isinstance(result, Exception) for result in results)

    def approve_one(self, key):
        verdict = Command(resume={"decisions": [{"type": "approve"}]})
        self.agent.invoke(verdict, self.config(key), **self.run_options)
