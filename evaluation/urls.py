"""The routes of evaluation."""

from django.urls import path

from evaluation.pages import recoveries, results, run

urlpatterns = [
    path("evaluation/", results.evaluations, name="evaluations"),
    path("evaluation/production/", results.production, name="production_scores"),
    path("evaluation/recoveries/", recoveries.recoveries, name="recoveries"),
    path("evaluation/<slug:evaluation_id>/", results.evaluation, name="evaluation"),
    path("runs/<slug:run_id>/scores/", run.scores, name="run_scores"),
    path("runs/<slug:run_id>/case/", run.case, name="run_case"),
]
