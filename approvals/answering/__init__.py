"""People's side of the queue: deciding, editing and commenting."""
