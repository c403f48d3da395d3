"""Agents: a UUID for each member that survives renames, and the lookup of agents by name."""
