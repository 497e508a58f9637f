"""python -m benchmarks.peers [--rows ROW ...] [--systems SYSTEM ...] [--rounds 5] [--tenth] [--chart FILE] ..."""

import argparse
import shutil
from pathlib import Path
from statistics import median

from benchmarks.peers import chart, environment
from benchmarks.peers.report import print_report
from benchmarks.peers.rounds import measure, rates_by_threads
from benchmarks.peers.rows import FIGURES, ROWS
from benchmarks.peers.systems import SYSTEMS
from benchmarks.stage import print_table
from tests.support.services import postgres_folder

parser = argparse.ArgumentParser("python -m benchmarks.peers", description="Measures Sayso beside its peers.")
parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
parser.add_argument("--rounds", type=int, default=5, help="of each row that is timed (default: 5)")
parser.add_argument("--tenth", action="store_true", help="do a tenth of the work in each row")
parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures, as SVG")
parser.add_argument("--threads", nargs="+", type=int, metavar="N", help="instead, time `runs` with each of these")
options = parser.parse_args()

rows = ["runs"] if options.threads else options.rows
names = [name for name in SYSTEMS if name in options.systems and any(name in ROWS[row].systems for row in rows)]
if not names:
    parser.error("none of those systems takes part in those rows")
if min([options.rounds, *(options.threads or [])]) < 1:
    parser.error("--rounds and --threads must be at least 1")
if options.chart and not options.chart.parent.is_dir():
    parser.error(f"there is no folder {options.chart.parent} for the chart")
if not (postgres_folder() and shutil.which("redis-server")):
    parser.error("this needs PostgreSQL's server and redis-server to be installed")
if "temporal" in names and not environment.temporal():
    parser.error("put Temporal's `temporal` command on PATH, name it in TEMPORAL_CLI, or leave it out with --systems")
if names != ["sayso"]:
    environment.install()

if options.threads:
    rates = rates_by_threads(names, options.threads, options.rounds)
    lines = [[count, *(f"{median(rates[name, count]):,.0f}" for name in names)] for count in options.threads]
    print_table(["steps a second, by threads", *(SYSTEMS[name].name for name in names)], lines)
else:
    samples = measure(rows, names, options.rounds, options.tenth)
    figures = [each.at_a_tenth() for each in FIGURES] if options.tenth else FIGURES
    print_report(samples, figures)
    print(f"\nRounds: {options.rounds}. Peers: {', '.join(environment.versions())}.")
    if options.chart:
        options.chart.write_text(chart.draw(samples, figures), encoding="utf-8")
