"""Absences: who covers for whom, and when. `approvals.terms` says what a stand-in may decide."""
