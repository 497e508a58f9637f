"""Results as JUnit XML, which CI servers show as tests."""

import re
from dataclasses import asdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evaluation.reports.results import Results

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_xml(results: Results) -> str:
    summary, errors = results.summary, len(results.malformed)
    seconds = {case.name: sum(trial.seconds for trial in case.trials) for case in results.cases}
    counts = {"tests": summary.cases + errors, "failures": summary.cases - summary.passed, "errors": errors}
    root = Element("testsuites")
    suite = _add(root, "testsuite", name="sayso", **counts, time=f"{sum(seconds.values()):.3f}")
    versions = {f"{name}.{key}": text for name, each in results.agents.items() for key, text in asdict(each).items()}
    properties = _add(suite, "properties")
    for name, value in {"case_set": results.case_set, "repeat": results.repeat, **versions}.items():
        _add(properties, "property", name=name, value=value)
    for case in results.cases:
        test = _add(suite, "testcase", classname=case.agent, name=case.name, time=f"{seconds[case.name]:.3f}")
        if not case.passed:
            lines = [f"{case.place} passed {case.passes} of {results.repeat} times.", *case.problems]
            _add(test, "failure", message=case.problems[0]).text = "\n".join(lines)
        _add(test, "system-out").text = ", ".join(f"{name} {value:.2f}" for name, value in case.scores.items())
    for each in results.malformed:
        _add(_add(suite, "testcase", classname="malformed", name=each.place), "error", message=each.problem)
    indent(root)
    text = _NOT_XML.sub(lambda found: f"U+{ord(found[0]):04X}", tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
