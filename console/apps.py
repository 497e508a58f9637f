"""What happens once when Django has loaded the apps."""

from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "console"

    def ready(self) -> None:
        from approvals.slack import linking
        from people.accounts import access_reset
        from runs.engine import user_code

        user_code.guard_database()
        access_reset.connect(linking.unlink_on_reset)
