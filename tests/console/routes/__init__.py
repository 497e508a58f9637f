"""Who may reach which route. Each module has `ROUTES`, and `ids(engine, cast, run)` if it needs more ids."""

ANYONE = "requester viewer approver operator admin none"
SEES_ALL = "viewer approver operator admin"
DECIDES = "approver admin"
OPERATES = "operator admin"
STARTS = "requester admin"
ADMIN = "admin"
