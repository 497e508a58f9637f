"""The notification pages."""

from django.urls import path

from approvals.notifications import views

urlpatterns = [
    path("", views.all_destinations, name="notifications"),
    path("mine/", views.my_destinations, name="my_notifications"),
    *(path(f"add/{each}/", views.add, {"channel": each}, name=f"add_{each}") for each in views.FORMS),
    path("<slug:destination_id>/", views.destination, name="destination"),
    path("<slug:destination_id>/test/", views.send_test, name="destination_test"),
    path("<slug:destination_id>/switch/", views.switch, name="destination_switch"),
    path("<slug:destination_id>/team/", views.set_team, name="destination_team"),
    path("<slug:destination_id>/retry/", views.retry, name="destination_retry"),
    path("<slug:destination_id>/remove/", views.remove, name="destination_remove"),
]
