"""Runs the command line for `python -m avatar_bridge`."""

from avatar_bridge.cli.main import main

raise SystemExit(main())
