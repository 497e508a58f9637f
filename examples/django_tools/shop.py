"""A shop's own Django application, in one file, that serves two tools to Sayso. It needs Django and sayso-client.

export SHOP_SIGNING_KEY=$(sayso keys generate)
python shop.py 8001
sayso serve agents.py
"""

import os
import sys
from decimal import Decimal

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models, transaction
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from sayso_client.serving import ToolError, Tools

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    DATABASES={
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "shop.sqlite3",
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    },
)
django.setup()


class Order(models.Model):
    id = models.CharField(primary_key=True, max_length=20)
    paid = models.DecimalField(max_digits=9, decimal_places=2)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return self.id


class Refund(models.Model):
    order = models.ForeignKey(Order, models.PROTECT)
    amount = models.DecimalField(max_digits=9, decimal_places=2)
    key = models.CharField(max_length=200, unique=True)

    class Meta:
        app_label = "shop"

    def __str__(self):
        return f"Refund {self.pk} of ${self.amount:.2f}"


tools = Tools(os.environ["SHOP_SIGNING_KEY"])


def order_of(call, orders=Order.objects):
    if order := orders.filter(id=call.args["order_id"]).first():
        return order
    raise ToolError(f"There is no order {call.args['order_id']}.")


def amount_of(call):
    return round(Decimal(str(call.args["amount"])), 2)


@tools.call("get_order")
def get_order(call):
    order = order_of(call)
    return {"id": order.id, "paid": order.paid}


@tools.call("refund")
@transaction.atomic
def refund(call):
    order, amount = order_of(call, Order.objects.select_for_update()), amount_of(call)
    made, is_new = Refund.objects.get_or_create(key=call.key, defaults={"order": order, "amount": amount})
    if is_new:
        if amount > order.paid:
            raise ToolError(f"Only ${order.paid} is left to refund.")  # The transaction is rolled back.
        order.paid -= amount
        order.save()
    return str(made)


@tools.preview("refund")
def describe_refund(call):
    order, amount = order_of(call), amount_of(call)
    return {
        "summary": f"Refund ${amount} on order {order.id}",
        "changes": {"Paid": [order.paid, order.paid - amount]},
        "basis": {"paid": order.paid},
    }


@tools.reconcile("refund")
def find_refund(call):
    made = Refund.objects.filter(key=call.key).first()
    return {"happened": True, "result": str(made)} if made else {"happened": False}


@csrf_exempt  # The signature takes the place of the CSRF token.
def sayso(request):
    answer = tools.answer(request.body, request.headers)
    return HttpResponse(answer.body, status=answer.status, headers=answer.headers)


urlpatterns = [path("sayso", sayso)]

if __name__ == "__main__":
    if not connection.introspection.table_names():
        with connection.schema_editor() as editor:
            editor.create_model(Order)
            editor.create_model(Refund)
        Order.objects.create(id="A-1001", paid=120)
    call_command("runserver", *sys.argv[1:], use_reloader=False)
