"""What happens once when Django has loaded the apps."""

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        from runs.engine import user_code

        user_code.guard_database()
