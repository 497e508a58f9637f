"""The audit trail's routes."""

from django.urls import path

from console.audit import pages

urlpatterns = [path("", pages.audit, name="audit")]
