import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from approvals.gate import BACKENDS
from console.operations.erasure import erase
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs import clock, holds
from runs.control import operating
from runs.models import Circuit
from sayso import Agent, ToolError, workflow
from tests.support.api import problem
from tests.support.fixtures import need
from tests.support.shop import Shop, then_raise

RULES = Path(__file__).parents[2] / "deploy" / "alerts.yml"


def scrape(name="val", **narrowing):
    headers = {"Authorization": f"Bearer {add_token(COMMAND_LINE, name, **narrowing)}", "Host": "10.1.2.3:8000"}
    return Client(headers=headers).get("/metrics")


def samples(response):
    return {
        each.name + "{" + ",".join(f'{key}="{value}"' for key, value in sorted(each.labels.items())) + "}": each.value
        for family in text_string_to_metric_families(response.text)
        for each in family.samples
    }


def promtool(*arguments, input=""):
    path = need(shutil.which("promtool"), "promtool", "It is in Debian's and Homebrew's `prometheus`.")
    done = subprocess.run([path, *arguments], input=input, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_tokens_read_from_the_cache_are_counted(engine, stand_in):
    server = stand_in("anthropic").script("Hello.", "Hello again.")
    agent = Agent("chat", model=server.model(), instructions="Follow the policy. " * 1000)
    engine.run(agent)
    engine.run(agent)
    engine.digest()
    read = sum(usage["cache_read_input_tokens"] for usage in server.usages)
    assert samples(scrape())['sayso_cached_tokens_total{agent="chat"}'] == read > 0


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_metrics_follow_the_runs_and_counters_never_fall(engine, move_clock):
    shop = Shop()
    run = engine.run(shop.goodwill)
    move_clock(minutes=2)
    before = samples(scrape())
    assert before['sayso_approvals_pending{agent="goodwill",kind="action"}'] == 1
    assert before['sayso_approval_oldest_seconds{agent="goodwill",kind="action"}'] >= 120
    assert before['sayso_runs_ended_total{agent="goodwill",outcome="completed"}'] == 0
    assert before["sayso_figures_lag_seconds{}"] >= 120
    engine.decide("abe", "approve")
    assert samples(scrape())['sayso_queue_depth{agent="goodwill"}'] == 1
    engine.work()
    engine.digest()
    erase(engine.cast.ada, run.id)
    after = samples(scrape())
    for name, value in {
        'sayso_runs_ended_total{agent="goodwill",outcome="completed"}': 1,
        'sayso_tool_calls_total{agent="goodwill",tool="refund"}': 1,
        'sayso_checkpoint_hits_total{agent="goodwill"}': 1,
        'sayso_checkpoint_misses_total{agent="goodwill"}': 2,
        'sayso_decision_seconds_bucket{agent="goodwill",le="60.0"}': 0,
        'sayso_decision_seconds_bucket{agent="goodwill",le="900.0"}': 1,
        'sayso_decision_seconds_count{agent="goodwill"}': 1,
        'sayso_runs{agent="goodwill",state="waiting"}': 0,
        "sayso_figures_lag_seconds{}": 0,
    }.items():
        assert after[name] == value, name


def test_a_scrape_takes_a_viewers_token_and_tells_only_of_its_agents(engine):
    engine.run(Shop().goodwill)
    engine.digest()
    holds.hold(COMMAND_LINE, "refund")
    Circuit.objects.create(name="tool refund", failures=5, open_until=clock.after(60))
    assert "Bearer" in problem(Client().get("/metrics"), 401)
    assert "viewer" in problem(scrape("rae"), 403)
    assert not re.search("goodwill|refund", scrape(agents=["other"]).text)
    own = samples(scrape(agents=["goodwill"]))
    assert own['sayso_held{name="refund"}'] == own['sayso_breaker_open{kind="tool",name="refund"}'] == 1


def test_promtool_accepts_the_metrics_and_the_rules_fire_on_real_trouble(engine, move_clock, tmp_path):
    shop = Shop(breaker=None)
    refund = shop.refund

    @workflow
    def fragile(ctx, input):
        ctx.call(refund, order_id="A1", amount=1)

    engine.load(shop.goodwill, fragile, policies="policies: [{name: all, agents: [fragile], then: allow}]")
    calm = samples(scrape())
    shop.faults = [*[ToolError("closed")] * 6, then_raise]
    engine.work(*(engine.start(fragile) for _ in range(7)), engine.start(shop.goodwill))
    engine.digest()
    operating.pause(engine.cast.opal, engine.start(shop.goodwill).id, BACKENDS)
    engine.start(shop.goodwill)
    holds.hold(COMMAND_LINE, "refund")
    Circuit.objects.create(name='model a "b"\\', failures=5, open_until=clock.after(60))
    move_clock(hours=5)
    promtool("check", "metrics", input=scrape().text)
    promtool("check", "rules", RULES)
    Circuit.objects.update(name="tool refund")
    trouble = samples(scrape())
    assert set(re.findall(r"sayso_\w+", RULES.read_text())) <= {name.partition("{")[0] for name in trouble}

    def firing(minute, names):
        found = [{"labels": f'{{alertname="Sayso{name}"}}', "value": 1} for name in names.split()]
        query = 'group by (alertname) (ALERTS{alertstate="firing"})'
        return {"expr": query, "eval_time": f"{minute}m", "exp_samples": found}

    # Two web processes report half an hour of calm and then five hours of trouble, and then neither answers.
    series = [
        {
            "series": name.replace("{", f'{{job="sayso",instance="{instance}",').replace(",}", "}"),
            "values": f"{f'{calm[name]:f}x30' if name in calm else '_x31'} {value:f}x300",
        }
        for name, value in trouble.items()
        for instance in "ab"
    ]
    lasting = "NoWorker AgentHasNoWorker UnknownOutcome ApprovalWaiting RunsStuck BreakerOpen FiguresBehind"
    expected = [
        firing(30, ""),
        firing(40, f"{lasting} RunsFailing ToolFailing"),
        firing(300, f"{lasting} RunsPaused HoldForgotten"),
        firing(345, "Down"),
    ]
    test = {
        "rule_files": [str(RULES)],
        "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": expected}],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump(test))
    promtool("test", "rules", tmp_path / "test.yml")
