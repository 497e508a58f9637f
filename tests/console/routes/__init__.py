"""Who may reach which route. Each module has `ROUTES`, and `ids(engine, cast, run)` if it needs more ids."""

ANYONE = "requester viewer approver operator auditor admin none"
SEES_ALL = "viewer approver operator auditor admin"
DECIDES = "approver admin"
OPERATES = "operator admin"
STARTS = "requester admin"
AUDITS = "auditor admin"
ADMIN = "admin"
