"""A long run must resume quickly, and its late steps must cost what its early ones did."""

from itertools import pairwise
from statistics import median

from benchmarks.scale.rig import rig

SIZES = (200, 2000)
RESUMES, SAMPLE = 7, 30


def play(report, stand, agent, reads):
    """Makes its reads, and is then approved several times over. Returns the reads, and when each decision was made."""
    tag, ada = f"{agent}-{reads}", stand.ada
    run = ada.start(agent, {"tag": tag, "reads": reads, "asks": RESUMES})
    stand.ledger.await_calls(f"{tag}-reads", reads)
    for number in range(RESUMES):
        stand.await_rest()  # A person is not so quick as to meet the digest of what came before.
        ada.decide(ada.await_approval(run))
        stand.ledger.await_calls(f"{tag}-asks", number + 1)
    ada.await_output(run)
    repeats = sum(stand.ledger.repeats(f"{tag}-{kind}") for kind in ("reads", "asks"))
    report.require(not repeats, f"Resuming {agent} repeated {repeats} calls.")
    return stand.ledger.calls(f"{tag}-reads"), stand.ledger.calls(f"{tag}-asks"), stand.decided_at(run)


def cost(calls):
    """From one call to the next."""
    wall = median(later.at - call.at for call, later in pairwise(calls))
    processor = median(later.processor - call.processor for call, later in pairwise(calls))
    return f"{wall * 1000:.2f} ({processor * 1000:.2f}) ms"


def delay(causes, effects):
    return f"{median(effect.at - cause for cause, effect in zip(causes, effects, strict=True)) * 1000:.0f} ms"


def workflow_figures(report, stand, steps):
    reads, asks, decided = play(report, stand, "clerk", steps)
    return {
        "workflow: a step from step 10 on": cost(reads[9:][:SAMPLE]),
        "workflow: a step at the end": cost(reads[-SAMPLE:]),
        "workflow: decision to next step": delay(decided, asks),
    }


def model_figures(report, stand, steps):
    """A turn is two steps. The prompt grows and is cut back every few turns, so a sample spans several such rounds."""
    reads, asks, decided = play(report, stand, "talker", steps // 2)
    requests = stand.model.requests[f"talker-{steps // 2}"]
    trimmed = next(turn for turn, request in enumerate(requests) if request.is_trimmed)
    early, late = (max(each.characters for each in part) for part in (requests[trimmed:][:SAMPLE], requests[-SAMPLE:]))
    report.require(late < early * 1.1, f"The prompt grew from {early:,} to {late:,} characters while it was trimmed.")
    return {
        "model loop: a turn once trimming has begun": cost(reads[trimmed:][:SAMPLE]),
        "model loop: a turn at the end": cost(reads[-SAMPLE:]),
        "model loop: decision to next step": delay(decided, asks),
        "model loop: decision to the model's next request": delay(decided, requests[-RESUMES:]),
    }


def measure(report, options):
    sizes = SIZES[:-1] if options.small else SIZES
    with rig(report) as stand:
        stand.launch("web", "worker")
        for agent in ("clerk", "talker"):  # The first run of a process pays for its imports.
            stand.ada.await_output(stand.ada.start(agent, {"tag": "first", "reads": 10}))
        figures = {
            f"{steps:,} steps": workflow_figures(report, stand, steps) | model_figures(report, stand, steps)
            for steps in sizes
        }
    report.columns("time (and the worker's processor time)", figures)
