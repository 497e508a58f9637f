"""The console's routes, and the page that shows what the agents did to the shop."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from console import urls
from console.demo import chat, inboxes, shop
from console.urls import handler400, handler404, handler500

__all__ = ["handler400", "handler404", "handler500", "urlpatterns"]


def shop_page(request: HttpRequest) -> HttpResponse:
    records = {"orders": shop.orders(), "refunds": shop.refunds(), "emails": shop.emails(), "parcels": shop.parcels()}
    received = {name: list(messages) for name, messages in inboxes.received.items()}
    return render(request, "console/shop.html", {**records, **received, "credits": shop.credits()})


urlpatterns = [
    *urls.urlpatterns,
    path("shop/", shop_page),
    path("shop/chat.js", chat.page_file, {"name": "chat.js", "media_type": "text/javascript"}),
    path("shop/chat.css", chat.page_file, {"name": "chat.css", "media_type": "text/css"}),
    path("shop/chat-token", chat.chat_token),
    path(f"{inboxes.ROUTE}chat/", inboxes.chat),
    path(f"{inboxes.ROUTE}webhook/", inboxes.webhook),
]
