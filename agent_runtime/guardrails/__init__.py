from agent_runtime.guardrails.checks import BlockedTerms, Credentials, Guardrail

__all__ = ["BlockedTerms", "Credentials", "Guardrail"]
