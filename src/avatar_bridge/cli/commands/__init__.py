"""The implementation of each command, as a function `run_NAME(args)`. `cli/parser.py` declares their arguments."""
