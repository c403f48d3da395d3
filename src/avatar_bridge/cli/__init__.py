"""The `avatar-bridge` command: argument parsing and output.

To add a command called NAME:

1. Write `run_NAME(args)` in a module of `commands/`. It returns the exit status, or None for 0, and raises BridgeError
   for a failure that the user should see.
2. In `parser.py`, import it with `lazy from`, and declare its name, help and arguments with `@_register_command`.

`options.py` has the options that several commands share, and `output.py` prints lines, tables, JSON and CSV.
"""
