"""The routes of one run's pages."""

from django.urls import path

from runs.pages import run

urlpatterns = [path("", run.run, name="run")]
