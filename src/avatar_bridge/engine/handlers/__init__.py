"""One function for each event type, which updates the session state. `reducer.py` maps the types to them."""
