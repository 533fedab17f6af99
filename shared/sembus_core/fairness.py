"""How a process shares its time and its memory, so that one agent's heavy work does not hold up another's.

Smaller steps shorten the wait of the others, and larger ones cost less for each artifact.
`benchmarks/fairness.py` measures the first, and `benchmarks/versus.py` the second.
"""

_KIB = 1024
_MIB = 1024 * _KIB

# Bytes. The server drops a connection once 64 MiB wait to be sent on it.

# All that a connection has asked the server for and not yet received.
IN_FLIGHT_BYTES = 32 * _MIB
# One pull, one page of the log, or one window of writes.
STEP_BYTES = IN_FLIGHT_BYTES // 4
# A pull that may wait long for a first message is outside the budget, so it is small.
WAITING_PULL_BYTES = 128 * _KIB
# The end of the log that stays in memory. The readers that are behind it share as much again.
LOG_CACHE_BYTES = 32 * _MIB
LOG_CACHE_ENTRIES = 20_000

# Turns on the event loop.

# Long work lets other tasks run this often.
SLICE_SECONDS = 0.002
# A thread that scores a batch lets the event loop have the interpreter this often.
THREAD_SLICE_SECONDS = 0.0003

# Bursts. Other agents' artifacts lie behind a burst, and are found only once the router has read it.

# The log is read in pages of this size, and a client waits for the router to keep within two of them.
PAGE_ARTIFACTS = 256
# A client waits this long for the router, and then publishes the rest at its own pace.
BURST_WAIT_SECONDS = 0.25
# More artifacts than this are bulk work, which gives way to urgent work.
BULK_ARTIFACTS = 64
# Bulk routing waits this long for the rest of a burst to be read.
GIVE_WAY_SECONDS = 0.2

# Lanes.

# A backlog is matched in batches of this size.
BACKLOG_ARTIFACTS = 700
# The server syncs a subscription's state about twice for each batch, so a large lane takes larger ones.
BACKLOG_ARTIFACTS_PER_UNIT = 2
LARGEST_BATCH_ARTIFACTS = 2_000
# A batch of long texts ends at this size.
BATCH_CHARACTERS = 100_000
# The artifacts before a text this long do not wait for it.
LONG_TEXT_CHARACTERS = 20_000
# A lane has this many batches at the embedder while it delivers another.
BATCHES_AHEAD = 2
# When a batch takes longer, the subscriptions that it does not concern go ahead in a new lane.
SLOW_BATCH_SECONDS = 0.01
# Lanes of one kind split no further than this.
LANES_OF_A_KIND = 16
