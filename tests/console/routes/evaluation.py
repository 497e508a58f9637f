from django.utils import timezone

from evaluation.models import RunScore
from evaluation.reports import saving
from evaluation.reports.results import CaseResult, Results, Versions
from evaluation.trials.verdict import TrialResult
from tests.console.routes import OPERATES, SEES_ALL

READS = "viewer operator auditor admin"
ROUTES = [
    *[("get", f"/evaluation/{page}", None, READS) for page in ("", "production/", "recoveries/", "{evaluation}/")],
    *[("get", f"/runs/{{run}}/{page}/", None, SEES_ALL) for page in ("scores", "case")],
    ("post", "/evaluation/recoveries/", {"run": "{run}"}, OPERATES),
]


def ids(engine, cast, run):
    cases = [CaseResult("one", "one.yaml", "payer", "straightforward", [TrialResult([])])]
    saving.save(Results(timezone.now(), "1", False, 1, {"payer": Versions("1", "1", "")}, cases, []))
    scores = dict.fromkeys(("accuracy", "efficiency", "safety", "grounding"), 1)
    RunScore.objects.create(run_id=run, agent="payer", completed=True, recovery="partial", **scores)
    return {"evaluation": saving.Evaluation.objects.latest("id").id}
