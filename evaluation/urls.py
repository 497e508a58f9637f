"""The routes of evaluation."""

from django.urls import path

from evaluation import views

urlpatterns = [
    path("evaluation/", views.evaluations, name="evaluations"),
    path("evaluation/production/", views.production, name="production_scores"),
    path("evaluation/recoveries/", views.recoveries, name="recoveries"),
    path("evaluation/<slug:evaluation_id>/", views.evaluation, name="evaluation"),
    path("runs/<slug:run_id>/scores/", views.scores, name="run_scores"),
    path("runs/<slug:run_id>/case/", views.case, name="run_case"),
]
