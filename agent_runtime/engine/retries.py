"""Whether, and when, to send again after a provider's error."""

import random

from agent_runtime.models import Event, Run
from agent_runtime.models.states import Ended, Termination
from agent_runtime.providers.errors import BrokenReply, ProviderError, RateLimited, Unavailable

# By whether the run is queued. If not, its caller is waiting for it.
MOST_RETRIES = {False: 2, True: 12}
LONGEST_WAIT = {False: 20, True: 600}
FIRST_WAIT = 0.5


def retry_delay(run: Run, error: ProviderError, *, is_patient: bool) -> float:
    """Seconds until the next attempt. Raises `Ended` if there is none."""
    if isinstance(error, RateLimited) and is_patient:
        # The provider's pace holds it back, together with all other runs.
        run.log(Event.Kind.RETRY, problem=str(error))
        return 0
    is_queued = run.background and is_patient
    asked = error.retry_after if isinstance(error, Unavailable) else None
    if isinstance(error, BrokenReply):
        # It may have been billed, so it uses up the one retry that the estimate allows for.
        may_retry, run.corrected = not run.corrected, True
    else:
        may_retry = isinstance(error, Unavailable) and (asked or 0) <= LONGEST_WAIT[is_queued]
    if not may_retry or run.failed_attempts >= MOST_RETRIES[is_queued]:
        raise Ended(Termination.FAILED, str(error)) from error
    backoff = min(FIRST_WAIT * 2.0**run.failed_attempts, 120) * random.uniform(0.75, 1)
    run.failed_attempts += 1
    run.log(Event.Kind.RETRY, problem=str(error))
    return backoff if asked is None else asked
