"""The rules that a history must obey. Each yields the cases that break it. No I/O."""

from tests.chaos.rules import conversations, coordination, routing, storage, traces

RULES = (
    routing.undelivered,
    routing.misdelivered,
    routing.unstable_delivery_ids,
    routing.out_of_order,
    routing.second_winners,
    routing.unfinished_assignments,
    routing.endless_attempts,
    traces.missing_traces,
    traces.untrue_traces,
    traces.untrue_traces_of_ticks_and_questions,
    coordination.wrong_joins,
    coordination.wrong_batches,
    coordination.wrong_escalations,
    coordination.early_deliveries,
    coordination.wrong_ticks,
    coordination.wrong_answers,
    conversations.wrong_turns,
    conversations.turns_out_of_order,
    storage.missing_from_views,
    storage.stale_in_views,
    storage.partial_batches,
    storage.wrong_lookups,
    storage.wrong_outcomes,
    storage.leftovers,
)


def violations(history):
    """For each rule that was broken, what broke it."""
    return {rule.__name__: found for rule in RULES if (found := list(rule(history)))}
