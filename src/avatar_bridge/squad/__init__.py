"""Finding a Squad team's directory and reading its files into a roster. Start with `reader.py`."""
