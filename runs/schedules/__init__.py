"""Schedules: publishing what agents declare, firing their ticks, and what operators do with them."""
