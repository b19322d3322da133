"""Whether, and when, to send again after a provider's error."""

import random

from agent_runtime.models import Event, Run
from agent_runtime.models.states import Ended, Termination
from agent_runtime.providers.errors import BrokenReply, ProviderError, Unavailable

# Someone is waiting for a run in a request; nobody is for one on a worker.
MOST_RETRIES = {False: 2, True: 12}
LONGEST_WAIT = {False: 20, True: 600}
FIRST_WAIT = 0.5


def retry_delay(run: Run, error: ProviderError) -> float:
    """Seconds until the next attempt. Raises `Ended` if there is none."""
    # An approver is waiting for a reworked card, wherever it runs.
    is_patient = run.background and not run.is_being_reworked
    asked = error.retry_after if isinstance(error, Unavailable) else None
    if isinstance(error, BrokenReply):
        # It may have been billed, so it uses up the one retry that the estimate allows for.
        may_retry, run.corrected = not run.corrected, True
    else:
        may_retry = isinstance(error, Unavailable)
    if (
        not may_retry
        or run.failed_attempts >= MOST_RETRIES[is_patient]
        or (asked or 0) > LONGEST_WAIT[is_patient]
    ):
        raise Ended(Termination.FAILED, str(error)) from error
    backoff = min(FIRST_WAIT * 2.0**run.failed_attempts, 120) * random.uniform(0.75, 1)
    run.failed_attempts += 1
    run.log(Event.Kind.RETRY, problem=str(error))
    return backoff if asked is None else asked
