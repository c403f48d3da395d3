"""Parsing bash and PowerShell command lines, and classifying git commands."""
