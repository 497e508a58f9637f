"""The audit pages. The work behind them is in `approvals.audit`."""
