"""The notification pages."""

from django.urls import path

from approvals.notifications.pages import acting, adding, listing

urlpatterns = [
    path("", listing.everyones, name="notifications"),
    path("mine/", listing.mine, name="my_notifications"),
    *(path(f"add/{each}/", adding.add, {"channel": each}, name=f"add_{each}") for each in adding.FORMS),
    path("<slug:destination_id>/", listing.destination, name="destination"),
    path("<slug:destination_id>/test/", acting.test, name="destination_test"),
    path("<slug:destination_id>/switch/", acting.switch, name="destination_switch"),
    path("<slug:destination_id>/retry/", acting.retry, name="destination_retry"),
    path("<slug:destination_id>/remove/", acting.remove, name="destination_remove"),
]
