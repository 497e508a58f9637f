"""The arithmetic behind the published ratios."""

from xml.etree import ElementTree

from benchmarks.peers import chart
from benchmarks.peers.report import line
from benchmarks.peers.rows import FIGURES

SAMPLES = {
    "read": {"sayso": [[1], [2], [1]], "dbos": [[9], [9], [9]], "langgraph": [[2.5], [3], [2]], "bare": [[0.1]] * 3},
    "rate": {"sayso": [[300]], "dbos": [[200]], "langgraph": [[100]], "bare": [[900]]},
    "bytes": {"sayso": [[3.2]], "dbos": [[4.0]]},
    "repeats": {"sayso": [[1]], "temporal": [[20]]},
}


def judged(name):
    [figure] = [each for each in FIGURES if each.samples == name]
    return line(figure, SAMPLES, [])[1:]


def test_a_time_is_held_against_the_quickest_peer_in_the_same_round_and_not_the_floor():
    assert judged("read") == ["2.50 (1.50 to 2.50)", "1.5×: met", "2×: met"]


def test_a_rate_is_held_against_the_highest():
    assert judged("rate") == ["1.50", "1.2×: met", "2×: **missed**"]


def test_a_limit_is_missed_however_badly_the_peers_do():
    assert judged("bytes")[1:] == ["1×: met", "3.07 MB: **missed**"]
    assert judged("repeats")[1:] == ["0: **missed**", "0: **missed**"]


def test_at_a_tenth_of_the_size_the_title_and_the_limit_shrink_too():
    [figure] = [each.at_a_tenth() for each in FIGURES if each.samples == "bytes"]
    title, *_, aim = line(figure, SAMPLES, [])
    assert (title, aim) == ("stored for 200 steps, MB", "0.31 MB: **missed**")


def test_the_charts_bars_are_in_proportion():
    bars = ElementTree.fromstring(chart.draw({"bytes": SAMPLES["bytes"]})).findall(".//{*}rect")
    assert {bar.get("class"): int(bar.get("width")) for bar in bars} == {"sayso": 176, "dbos": 220}
