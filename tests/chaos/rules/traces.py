"""A trace says what subscribers really got and acknowledged."""

from tests.chaos.history import ESCALATED, PARKED, URGENT


def missing_traces(history):
    traced = {trace.serial for trace in history.traces if trace.final}
    for publish in history.acknowledged():
        if publish.serial not in traced and publish.id not in history.forgets and not publish.expires:
            yield f"{publish.id} (revision {publish.revision}) has no trace"


def untrue_traces(history):
    arrivals, dead = history.arrivals(), set(history.dead)
    assigned = {serial for serial, _ in history.assignments}
    for trace in history.traces:
        if history.publishes[trace.serial].id in history.forgets:
            continue  # its deliveries may be erased at any moment
        came = arrivals[trace.serial]
        problems = list(_at_any_time(trace, came))
        if trace.final:
            problems += _at_the_end(trace, came, dead, assigned, history.unmatched)
        yield from (f"the trace of number {trace.serial} {problem}" for problem in problems)


def untrue_traces_of_ticks_and_questions(history):
    traced = history.outcomes_traced
    for tick in {each.id: each for each in reversed(history.ticks)}.values():
        if traced.get(tick.id) != ([(tick.delivery_id, "acked")], []):
            yield f"{tick.id} came as {tick.delivery_id}, and its trace has {traced.get(tick.id)}"
    for id, question in history.questions.items():
        deliveries, caused = traced.get(id, ([], None))
        if [state for _, state in deliveries] != ["acked"] * question.answerable or caused != question.stored[
            :1
        ]:
            yield f"{id} has the answers {question.stored}, and its trace has {traced.get(id)}"


def _at_any_time(trace, came):
    names = [subscription for subscription, _, _ in trace.deliveries]
    if len(set(names)) < len(names):
        yield f"names a subscription twice: {sorted(names)}"
    for subscription, id, state in trace.deliveries:
        arrivals = came.get(subscription, [])
        if id is not None and arrivals and id != arrivals[0].delivery_id:
            yield f"gives {subscription} the id {id}, which came as {arrivals[0].delivery_id}"
        if state == "acked" and not any(got.acked and got.time <= trace.time for got in arrivals):
            yield f"says that {subscription} acknowledged it, which it had not"


def _at_the_end(trace, came, dead, assigned, unmatched):
    serial = trace.serial
    states = {subscription: state for subscription, _, state in trace.deliveries}
    if not trace.complete:
        yield "is not complete"
    if serial not in assigned and (trace.status == "unmatched") != (serial in unmatched):
        yield f"says {trace.status}, and the unmatched queue disagrees"
    for subscription in came.keys() - states.keys():
        yield f"leaves out {subscription}, which got it"
    for subscription, state in states.items():
        arrivals = came.get(subscription, [])
        if (subscription, serial) in dead:
            possible = {"dead"}
        elif subscription == PARKED:
            possible = {"waiting"} if arrivals else set()
        else:
            # "acked" without an acknowledgement breaks the rule above.
            possible = {"acked"}
            if serial in assigned and len(states) > 1:
                possible.add("rerouted")
            if subscription == URGENT and ESCALATED in came:
                possible |= {"rerouted", "expired"}
        if state not in possible:
            yield f"says {state} for {subscription}, which got it {len(arrivals)} times"
