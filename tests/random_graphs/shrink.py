"""Cuts a failing case down until no single step leaves it failing."""

from dataclasses import replace


def bypassed(case, node, source):
    """With `source` read in place of the node's result."""

    def reroute(user):
        inputs = tuple(source if name == node.output else name for name in user.inputs)
        return replace(user, inputs=inputs)

    return replace(case, nodes=[reroute(user) for user in case.nodes])


def are_alike(case, a, b):
    return all(
        b in run and (run[a].shape, run[a].dtype) == (run[b].shape, run[b].dtype)
        for run in case.runs
    )


def smaller_cases(case):
    for node in case.nodes:
        if case.outputs != [node.output] and (len(case.outputs) > 1 or node is not case.nodes[-1]):
            yield replace(case, outputs=[node.output])
    if len(case.outputs) > 1:
        for name in case.outputs:
            yield replace(case, outputs=[other for other in case.outputs if other != name])
    if len(case.runs) > 1:
        yield from (replace(case, runs=[run]) for run in case.runs)
    for node in reversed(case.nodes):
        if node.output not in case.outputs:  # Its result becomes an input.
            yield replace(case, nodes=[other for other in case.nodes if other is not node])
            for source in node.inputs:
                if are_alike(case, node.output, source):
                    yield bypassed(case, node, source)
    for dropped in case.options:
        yield replace(case, options={k: v for k, v in case.options.items() if k != dropped})


def shrink(case, fails):
    while smaller := next(filter(fails, (c.pruned() for c in smaller_cases(case))), None):
        case = smaller
    return case
