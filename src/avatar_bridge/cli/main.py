"""The entry point: run the requested command, and print its error as one line."""

import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence

from avatar_bridge.cli.parser import COMMANDS, build_parser
from avatar_bridge.cli.upgrade import complete_upgrade
from avatar_bridge.common.errors import BridgeError
from avatar_bridge.common.text import replace_control_characters
lazy from avatar_bridge.cli.warnings import configure_warning_logging

_INTERRUPTED_EXIT_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's, and return the exit status.

    Raises SystemExit for `--help`, `--version` and invalid arguments.
    """
    arguments = sys.argv[1:] if argv is None else argv
    parser = build_parser(arguments[0] if arguments else None)
    args = parser.parse_args(arguments)
    if "command_name" not in args:
        parser.print_help()
        return 0
    command = COMMANDS[args.command_name]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    if command.has_fast_startup:
        gc.freeze()  # otherwise the collector traverses all imported objects, now and at exit
        atexit.register(gc.freeze)
    else:
        configure_warning_logging()
    try:
        complete_upgrade(args.command_name)
        exit_status = command.run(args)
        sys.stdout.flush()
    except (BridgeError, OSError) as error:
        if _is_broken_pipe(error):
            # Otherwise Python reports the error again when it flushes stdout at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            print(replace_control_characters(f"avatar-bridge: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_STATUS
    return exit_status or 0


def _is_broken_pipe(error: Exception) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return not (error.filename or error.winerror)  # Windows reports a broken pipe as a bare EINVAL
    return isinstance(error, BrokenPipeError)
