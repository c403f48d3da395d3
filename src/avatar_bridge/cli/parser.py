"""The table of commands: each one's name, help, arguments and function.

A command's module is imported only when it runs. The server's libraries would double the run time of `cards`.
"""

import os
import sys
from argparse import (
    SUPPRESS,
    ArgumentParser,
    BooleanOptionalAction,
    HelpFormatter,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, override

from avatar_bridge.cli import options
from avatar_bridge.common.text import replace_control_characters
from avatar_bridge.common.version import VERSION
lazy from avatar_bridge.cli.commands.cards import run_cards
lazy from avatar_bridge.cli.commands.doctor import run_doctor
lazy from avatar_bridge.cli.commands.extension import run_install, run_locate, run_uninstall
lazy from avatar_bridge.cli.commands.history import run_history
lazy from avatar_bridge.cli.commands.index import run_index
lazy from avatar_bridge.cli.commands.messages import run_messages, run_send
lazy from avatar_bridge.cli.commands.report import run_report
lazy from avatar_bridge.cli.commands.serve import run_demo, run_replay, run_serve
lazy from avatar_bridge.cli.commands.sidecar import run_open, run_sidecar, run_start
lazy from avatar_bridge.cli.commands.status import run_status
lazy from avatar_bridge.cli.commands.team import run_rename, run_team
lazy from avatar_bridge.cli.commands.watch import run_watch

_EXAMPLE_LOG = "~/.copilot/session-state/SESSION/events.jsonl"
_DEFAULT_TERMINAL_WIDTH = 80

type _CommandFunction = Callable[[Namespace], int | None]
type _ArgumentsFunction = Callable[[ArgumentParser], None]


class Command(NamedTuple):
    """One subcommand of `avatar-bridge`."""

    run: _CommandFunction
    add_arguments: _ArgumentsFunction
    summary: str | None  # None hides the command: only the extension or the sidecar runs it
    examples: Sequence[str]  # the arguments of each example in its help
    # Skips the setup of `logging`, whose import would take a tenth of the run time. Such a command calls
    # `configure_warning_logging` itself before it does anything that may log.
    has_fast_startup: bool


COMMANDS: dict[str, Command] = {}  # by name, in the order of `--help`


class _SanitizingParser(ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        super().error(replace_control_characters(message))  # the message may quote a file name


def build_parser(first_argument: str | None) -> ArgumentParser:
    """Return the parser for a command line that begins with `first_argument`. It sets `command_name`.

    If `first_argument` names a command, only that command's parser is built, to save startup time.
    """
    parser = _SanitizingParser(
        prog="avatar-bridge",
        description="Live, named cards for the sub-agents of GitHub Copilot CLI and Squad.",
        epilog=_format_examples(["demo", "install"]),
        formatter_class=_create_help_formatter,
    )
    parser.add_argument(
        "--version", action="version", version=f"avatar-bridge {VERSION}", help="show the version and exit"
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", prog=parser.prog)
    if first_argument in COMMANDS:
        names = [first_argument]
    else:
        names = [name for name, command in COMMANDS.items() if command.summary]
    for name in names:
        command = COMMANDS[name]
        subparser = subparsers.add_parser(
            name,
            help=command.summary and command.summary[0].lower() + command.summary[1:],
            description=command.summary and f"{command.summary}.",
            epilog=_format_examples([f"{name} {example}" for example in command.examples]),
            formatter_class=_create_help_formatter,
        )
        subparser.set_defaults(command_name=name)
        command.add_arguments(subparser)
    return parser


def _create_help_formatter(prog: str) -> HelpFormatter:
    # Without a width, argparse imports shutil, which would take a tenth of the run time of `status`.
    is_posix_terminal = sys.stdout and sys.stdout.isatty() and sys.platform != "win32"
    terminal_width = os.get_terminal_size().columns if is_posix_terminal else 0
    return RawDescriptionHelpFormatter(prog, width=(terminal_width or _DEFAULT_TERMINAL_WIDTH) - 2)


def _format_examples(command_lines: Sequence[str]) -> str:
    return "examples:" + "".join(f"\n  avatar-bridge {line.strip()}" for line in command_lines)


def _register_command(
    name: str,
    run: _CommandFunction,
    *,
    summary: str | None = None,
    examples: Sequence[str] = ("",),
    has_fast_startup: bool = False,
) -> Callable[[_ArgumentsFunction], None]:
    """Return a decorator that adds the command `name` to `COMMANDS`. The decorated function adds its arguments.

    Pass `run` as a lambda: naming the lazily imported function directly would import it for every command.
    """

    def register(add_arguments: _ArgumentsFunction) -> None:
        COMMANDS[name] = Command(run, add_arguments, summary, examples, has_fast_startup)

    return register


@_register_command(
    "install",
    lambda args: run_install(args),
    summary="Add the extension to Copilot CLI",
    examples=["", "--project --auto-open"],
)
def _add_install_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--auto-open",
        action=BooleanOptionalAction,
        help="open the page when an interactive session's first sub-agent starts; the choice is remembered",
    )
    parser.add_argument(
        "--approvals",
        action=BooleanOptionalAction,
        help="add or remove a second extension, with which an unlocked page can allow or deny permission requests",
    )
    parser.add_argument(
        "--canvas",
        action=BooleanOptionalAction,
        help="let the model open the page in Copilot's own window; the choice is remembered "
        "(default: on, except on Linux, where that window can hang Copilot)",
    )
    options.add_project_extension_option(parser)


@_register_command(
    "uninstall", lambda args: run_uninstall(args), summary="Remove the extension; history and messages stay"
)
def _add_uninstall_arguments(parser: ArgumentParser) -> None:
    options.add_project_extension_option(parser)


@_register_command("doctor", lambda args: run_doctor(args), summary="Check the setup, and say how to fix it")
def _add_doctor_arguments(parser: ArgumentParser) -> None:
    options.add_project_option(parser)


@_register_command("demo", lambda args: run_demo(args), summary="Play three recorded Squad sessions on the page")
def _add_demo_arguments(parser: ArgumentParser) -> None:
    options.add_speed_option(parser)
    options.add_no_open_option(parser)
    options.add_server_options(parser)


@_register_command(
    "open", lambda args: run_open(args), summary="Open the page, on this directory's session", examples=["", "--print"]
)
def _add_open_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--print", action="store_true", help="print the link instead")
    parser.add_argument("--terminal", type=int, help=SUPPRESS)  # the extension passes Copilot's process id
    options.add_project_option(parser)


@_register_command(
    "status",
    lambda args: run_status(args),
    summary="Say in one line who needs you, for a prompt or tmux",
    examples=["", "--json"],
    has_fast_startup=True,
)
def _add_status_arguments(parser: ArgumentParser) -> None:
    options.add_json_option(parser)


@_register_command(
    "watch",
    lambda args: run_watch(args),
    summary="Keep the page running, or follow one log",
    examples=["", _EXAMPLE_LOG],
)
def _add_watch_arguments(parser: ArgumentParser) -> None:
    options.add_log_arguments(parser, default_description="all recent sessions")
    options.add_no_open_option(parser)
    options.add_server_options(parser)


@_register_command(
    "replay",
    lambda args: run_replay(args),
    summary="Play a past session on the page",
    examples=[f"{_EXAMPLE_LOG} --speed 4"],
)
def _add_replay_arguments(parser: ArgumentParser) -> None:
    options.add_log_arguments(parser)
    options.add_speed_option(parser)
    options.add_no_open_option(parser)
    options.add_server_options(parser)


@_register_command(
    "serve",
    lambda args: run_serve(args),
    summary="Serve the events that arrive on stdin",
    examples=["--project ~/code/app"],
)
def _add_serve_arguments(parser: ArgumentParser) -> None:
    options.add_project_option(parser)
    options.add_server_options(parser)


@_register_command(
    "cards", lambda args: run_cards(args), summary="Show the cards after a log's last event", examples=[_EXAMPLE_LOG]
)
def _add_cards_arguments(parser: ArgumentParser) -> None:
    options.add_log_arguments(parser)
    options.add_cards_option(parser)
    options.add_json_option(parser)


@_register_command(
    "report",
    lambda args: run_report(args),
    summary="Summarize a session in Markdown",
    examples=["", "--since 12h", _EXAMPLE_LOG],
)
def _add_report_arguments(parser: ArgumentParser) -> None:
    options.add_log_arguments(
        parser, default_description="this project's latest session, or with --since its recent ones"
    )
    options.add_since_option(parser)


@_register_command(
    "team",
    lambda args: run_team(args),
    summary="Show the team, its aliases and the files read",
    examples=["", "--json"],
)
def _add_team_arguments(parser: ArgumentParser) -> None:
    options.add_project_option(parser)
    options.add_json_option(parser)


@_register_command(
    "history",
    lambda args: run_history(args),
    summary="Show what each agent has done and cost",
    examples=["", '"Ned Land" --since 7d', "--all --by day", "--file src/cart.js", "--search coupon"],
    has_fast_startup=True,
)
def _add_history_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="list this agent's runs")
    parser.add_argument("--all", action="store_true", help="include every project, not only this one")
    parser.add_argument(
        "--by", choices=("agent", "model", "day", "project", "session"), help="group the totals by this"
    )
    options.add_since_option(parser)
    parser.add_argument(
        "--file",
        type=options.parse_path,
        metavar="PATH",
        help="list the runs that edited this file, or a file in this directory",
    )
    parser.add_argument("--search", metavar="TEXT", help="list the runs whose task, files or branch have these words")
    parser.add_argument(
        "--import",
        dest="imported_logs",
        type=options.parse_path,
        nargs="*",
        metavar="LOG",
        help="first import these logs, under --project if that is given (default: read all of Copilot's again)",
    )
    options.add_project_option(parser, default=None)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


@_register_command(
    "send",
    lambda args: run_send(args),
    summary="Send a message to an agent's live run, or its next",
    examples=['"Ned Land" "Use Postgres"'],
)
def _add_send_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a name, an alias or a UUID; Squad or Copilot is the main agent")
    parser.add_argument("text", metavar="TEXT")
    options.add_project_option(parser)
    options.add_json_option(parser)


@_register_command(
    "messages", lambda args: run_messages(args), summary="List messages, or withdraw one", examples=["", "--withdraw 3"]
)
def _add_messages_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--withdraw", type=int, metavar="ID", help="withdraw a message that is still waiting")
    parser.add_argument("--all", action="store_true", help="list every message, not only waiting and recent ones")
    options.add_project_option(parser)
    options.add_json_option(parser)


@_register_command(
    "rename",
    lambda args: run_rename(args),
    summary="Record that two names are one agent",
    examples=['"Ned Land" Conseil'],
)
def _add_rename_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier name, or its UUID")
    parser.add_argument("new", metavar="NEW", help="the name in team.md, now or soon")
    options.add_project_option(parser)


# Hidden commands. Installed extensions and running sidecars of older versions call them, so their names and arguments
# must not change.


@_register_command("locate", lambda args: run_locate(args))
def _add_locate_arguments(parser: ArgumentParser) -> None:
    pass


@_register_command("start", lambda args: run_start(args))
def _add_start_arguments(parser: ArgumentParser) -> None:
    pass


@_register_command("sidecar", lambda args: run_sidecar(args))
def _add_sidecar_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--linger", dest="idle_timeout_seconds", type=float, default=30)


@_register_command("index", lambda args: run_index(args))
def _add_index_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sessions_directories", type=Path, nargs="*")
    parser.add_argument("--but", dest="excluded_logs", type=Path, nargs="*", default=[])
