"""Sayso beside DBOS, LangGraph and Temporal, on one PostgreSQL."""
