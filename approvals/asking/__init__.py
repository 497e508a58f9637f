"""The engine's side of approvals: checking a call against the policies, opening an approval, and its deadlines."""
