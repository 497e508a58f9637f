"""The Slack app's manifest, from which Slack creates the app."""

from typing import Any

from django.urls import reverse

from approvals.slack.commands import COMMAND

SCOPES = (
    "chat:write",  # To post a message and rewrite it.
    "commands",  # To link an account.
    "im:history",  # To find a message whose posting was cut short.
    "im:write",  # To open the app's own conversation with a person.
)


def manifest(site: str = "") -> dict[str, Any]:
    """Return the manifest for Socket Mode, or for signed requests to `site` if that is given."""
    command = {"command": COMMAND, "description": "Link your Slack account", "usage_hint": "link CODE, or unlink"}
    interactivity: dict[str, Any] = {"is_enabled": True}
    if site:
        command["url"] = interactivity["request_url"] = site + reverse("slack_interactions")
    return {
        "display_information": {"name": "Sayso", "description": "Approve or reject what your agents ask to do."},
        "features": {
            # Slack takes no command in a read-only tab.
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": "Sayso", "always_online": True},
            "slash_commands": [command],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}},
        "settings": {
            "interactivity": interactivity,
            "socket_mode_enabled": not site,
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
