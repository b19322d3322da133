from django.dispatch import Signal

# A run has put a card in the inbox. Sent after the commit, with `run`.
suspended = Signal()
