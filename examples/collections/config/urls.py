from billing.tools import tools
from billing.views import payment_webhook
from django.urls import path

urlpatterns = [
    path("sayso/", tools.django_view),
    path("payments/webhook/", payment_webhook),
]
