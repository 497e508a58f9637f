"""A shop's own Django application, in one file, that serves two tools to Sayso. It needs Django and sayso-client.

export SHOP_SIGNING_KEY=$(sayso keys generate)
python shop.py 8001
sayso serve agents.py
"""

import os
import sys
from decimal import Decimal
from typing import Annotated

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models, transaction
from django.urls import path
from pydantic import Field
from sayso_client.serving import Call, Happened, NotHappened, Preview, ToolError, Tools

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
Amount = Annotated[Decimal, Field(gt=0, decimal_places=2)]


def find_order(order_id, orders=Order.objects):
    if order := orders.filter(id=order_id).first():
        return order
    raise ToolError(f"There is no order {order_id}.")


@tools.tool(effect="read")
def get_order(order_id: str) -> dict:
    """Look up an order."""
    order = find_order(order_id)
    return {"id": order.id, "paid": order.paid}


@tools.tool(effect="write")
@transaction.atomic
def refund(order_id: str, amount: Amount, call: Call) -> str:
    """Refund part or all of an order."""
    order = find_order(order_id, Order.objects.select_for_update())
    made, is_new = Refund.objects.get_or_create(key=call.key, defaults={"order": order, "amount": amount})
    if is_new:
        if amount > order.paid:
            raise ToolError(f"Only ${order.paid} is left to refund.")  # The transaction is rolled back.
        order.paid -= amount
        order.save()
    return str(made)


@refund.preview
def describe_refund(order_id: str, amount: Decimal):
    order = find_order(order_id)
    return Preview(
        f"Refund ${amount:.2f} on order {order.id}",
        changes={"Paid": (order.paid, order.paid - amount)},
        basis={"paid": order.paid},
    )


@refund.reconcile
def find_refund(call: Call):
    made = Refund.objects.filter(key=call.key).first()
    return Happened(str(made)) if made else NotHappened()


urlpatterns = [path("sayso/", tools.django_view)]

if __name__ == "__main__":
    if not connection.introspection.table_names():
        with connection.schema_editor() as editor:
            editor.create_model(Order)
            editor.create_model(Refund)
        Order.objects.create(id="A-1001", paid=120)
    call_command("runserver", *sys.argv[1:], use_reloader=False)
