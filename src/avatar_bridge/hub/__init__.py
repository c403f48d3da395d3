"""Owns the sessions of a server: loads them, routes requests, broadcasts patches and records history."""
