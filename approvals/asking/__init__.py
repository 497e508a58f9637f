"""The engine's side of the queue: judging a call, opening its approval, and what time does to that."""
