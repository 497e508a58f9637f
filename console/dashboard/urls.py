"""The dashboard's routes."""

from django.urls import path

from console.dashboard import overview
from runs.pages import listing

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("runs/", listing.runs, name="runs"),
    path("runs/new/", listing.start, name="start_run"),
]
