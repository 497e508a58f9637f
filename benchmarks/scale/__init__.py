"""Whether Sayso's costs stay flat as its work grows, in real processes on PostgreSQL and Redis. Linux only."""
