"""Chat tokens. `runs.chat` has the rules."""

from django.db import models
from django.db.models import Q

from people.models import Token


class ChatToken(models.Model):
    """A short-lived token for one conversation with one agent. Only its hash is stored."""

    digest = models.CharField(max_length=64, unique=True)
    issuer = models.ForeignKey(Token, models.PROTECT, related_name="+", db_index=False)
    agent = models.CharField(max_length=64)
    conversation = models.CharField(max_length=20, default="", help_text="Empty until its first turn.")
    payload = models.BinaryField(help_text="Its context and labels, under a key that is derived from the token.")
    expires_at = models.DateTimeField(db_index=True)

    budget = models.JSONField(help_text="The fields of a `ChatBudget`.")
    turns = models.JSONField(default=list, help_text="The ids of the runs that it has started.")
    file_bytes = models.BigIntegerField(default=0, help_text="How much it has sent in files.")
    requests = models.IntegerField(default=0, help_text="How many it has made in the minute that ends at `minute_end`.")
    minute_end = models.DateTimeField()

    class Meta:
        indexes = (models.Index(fields=["conversation"], condition=Q(conversation__gt=""), name="chat_tokens_in_use"),)

    def __str__(self) -> str:
        return f"a chat token for {self.agent}"
