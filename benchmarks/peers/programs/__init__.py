"""The same work, written for each system. The peers' programs run in their own environment, without Sayso."""
