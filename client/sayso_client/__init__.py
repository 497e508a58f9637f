"""Puts an agent that runs elsewhere behind Sayso's approvals."""
