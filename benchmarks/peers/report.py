"""Turns samples, held as `samples[figure][system][round]`, into the table."""

from collections import Counter
from statistics import median

from benchmarks.peers.systems import SYSTEMS
from benchmarks.stage import percentile, print_table


def value(figure, rounds):
    pooled = [sample for each in rounds for sample in each]
    return median(pooled) if figure.share == 0.5 else percentile(pooled, figure.share)


def values(figure, samples):
    return {system: value(figure, rounds) for system, rounds in samples[figure.samples].items()}


def ratios(figure, samples):
    """How many times better Sayso is than the best peer: over all the rounds, and then in each one."""
    found, rounds = values(figure, samples), samples[figure.samples]
    peers = found.keys() - {"sayso", "bare"}
    if not peers or not found.get("sayso"):
        return []
    best = (max if figure.more_is_better else min)(peers, key=found.get)
    pairs = [(found["sayso"], found[best])]
    pairs += [(value(figure, [a]), value(figure, [b])) for a, b in zip(rounds["sayso"], rounds[best], strict=True)]
    return [ours / theirs if figure.more_is_better else theirs / ours for ours, theirs in pairs]


def line(figure, samples, systems):
    found, times = values(figure, samples), ratios(figure, samples)
    cells = [f"{found[system]:,.{figure.digits}f}" if system in found else "" for system in systems]
    ratio = f"{times[0]:.2f}" if times else ""
    if len(times) > 2:
        ratio += f" ({min(times[1:]):.2f} to {max(times[1:]):.2f})"
    verdicts = []
    for least, most in zip((figure.must, figure.aim), figure.limits, strict=True):
        if least is not None and times:
            verdicts.append(f"{least:g}×: {_met(times[0] >= least)}")
        elif most is not None and "sayso" in found:
            verdicts.append(f"{most:.{figure.digits}f} {figure.unit}".strip() + f": {_met(found['sayso'] <= most)}")
        else:
            verdicts.append("")
    return [", ".join(filter(None, [figure.name, figure.unit])), *cells, ratio, *verdicts]


def print_report(samples, figures):
    systems = [name for name in SYSTEMS if any(name in each for each in samples.values())]
    header = ["", *(SYSTEMS[name].name for name in systems), "times better than the best peer", "must", "aim"]
    print_table(header, [line(figure, samples, systems) for figure in figures if figure.samples in samples])
    if "outcomes" in samples:
        print("\nWhat became of the killed runs:\n")
        for system, [outcomes] in samples["outcomes"].items():
            counts = ", ".join(f"{count} {what}" for what, count in Counter(outcomes).items())
            print(f"- {SYSTEMS[system].name}: {counts}")


def _met(reached):
    return "met" if reached else "**missed**"
