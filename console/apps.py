"""What happens once when Django has loaded the apps."""

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        from people import tokens
        from runs.engine import user_code
        from runs.models import PublishedAgent

        user_code.guard_database()
        tokens.known_agents = lambda: list(PublishedAgent.objects.values_list("name", flat=True))
