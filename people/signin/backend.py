"""The authentication backend. Every stored session names it by its dotted path, so moving it signs everyone out."""

from django.contrib.auth.backends import ModelBackend


class Backend(ModelBackend):
    """Django's own backend, under the name that sessions were stored with."""
