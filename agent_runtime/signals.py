from django.dispatch import Signal

# A run has put a card in the inbox. Sent after the commit, with `run`.
suspended = Signal()

# A worker or the sweep has moved a run of a queued batch on. Sent with `batch_id`.
batch_progressed = Signal()
