"""The simple commands of a bash or PowerShell command line: their directory, and whether they certainly ran."""

import shlex
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from avatar_bridge.shell.parser import MAX_WORD_LENGTH, PREFIX_KEYWORDS, REDIRECTIONS, Block, Parser, Step

UNKNOWN_DIRECTORY = "$?"  # a directory that depends on a variable, a glob or a branch

_PUSHD_COMMANDS = ("pushd", "push-location")
_POPD_COMMANDS = ("popd", "pop-location")
_CD_COMMANDS = ("cd", "chdir", "set-location", "sl", *_PUSHD_COMMANDS)
_PIPE_OPERATORS = ("|", "|&")
_CHAIN_OPERATORS = ("&&", "||", *_PIPE_OPERATORS)
_WINDOWS_SHELLS = frozenset({"pwsh", "powershell", "cmd"})
_SHELLS = _WINDOWS_SHELLS | {"bash", "sh", "zsh", "dash"}
# A wrapper is a program that runs the command in its arguments. These are its options that take a value.
_WRAPPER_VALUE_OPTIONS: frozendict[str, tuple[str, ...]] = frozendict(
    builtin=(),
    command=(),
    env=("-u", "--unset"),
    exec=("-a",),
    nice=("-n", "--adjustment"),
    nohup=(),
    stdbuf=("-i", "-o", "-e"),
    sudo=("-u", "--user", "-g", "--group", "-p"),
    time=("-f", "-o"),
    timeout=("-k", "--kill-after", "-s", "--signal"),
)
# With one of these options, a wrapper only describes the command, or runs it in another directory.
_NON_WRAPPING_OPTIONS: frozendict[str, tuple[str, ...]] = frozendict(
    command=("-v", "-V"), env=("-C", "--chdir"), sudo=("-l", "-i", "-D", "--chdir", "--login")
)


class Command(NamedTuple):
    """One simple command. Both flags assume that the whole command line exited with 0, and that no `cd` failed."""

    words: list[str]  # never empty
    is_certain: bool  # it certainly ran
    directory: str | None  # as written, or UNKNOWN_DIRECTORY; None is the initial working directory
    has_succeeded: bool  # it certainly exited with 0


def parse_commands(command_line: str) -> Iterator[Command]:
    """Yield each simple command in `command_line`, without its wrappers, assignments and redirections."""
    shell = _ShellSimulator(directory=None, depth=0, has_succeeded=True)
    return shell.run_steps(Parser(command_line).parse_steps(), is_certain=True, has_succeeded=True)


def strip_leading_cd(command_line: str) -> str:
    """Return `command_line` without the `cd` commands at its start. The last command is always kept."""
    if not command_line.lstrip()[:16].lower().startswith(_CD_COMMANDS):
        return command_line
    parser = Parser(command_line)
    start = 0
    token = parser.read_token()
    while token.text.lower() in _CD_COMMANDS:
        while token.kind == "word" or token.text in REDIRECTIONS:
            token = parser.read_token()
        if token.text not in ("&&", ";", "\n"):
            break
        token = parser.read_token()
        while token.kind == "operator" and token.text == "\n":
            token = parser.read_token()
        if token.start < len(command_line):
            start = token.start
    return command_line[start:]


def get_program_name(word: str) -> str:
    """Return the lowercase name of the program `word`: `git` for `/usr/bin/git` and for `C:\\Git\\Git.exe`."""
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def join_directory(directory: str | None, path: str) -> str | None:
    """Return the directory after `cd path` in `directory`. Both have the form of `Command.directory`."""
    if "git rev-parse --show-toplevel)" in path and path.rstrip('"').endswith(")"):
        return directory  # still the same work tree
    is_too_long = len(path) + len(directory or "") > MAX_WORD_LENGTH
    if path == "-" or is_too_long or any(character in path for character in "$`%*"):
        return UNKNOWN_DIRECTORY
    if directory is None or path.startswith(("/", "\\", "~")) or path[1:2] == ":":
        return path
    return directory if directory == UNKNOWN_DIRECTORY else directory.rstrip("/\\") + "/" + path


class _ShellSimulator:
    """Tracks the working directory and the control flow of one shell process. It executes nothing.

    In each method, `is_certain` means that the given steps certainly started, and `has_succeeded` that they
    certainly exited with 0.
    """

    def __init__(self, directory: str | None, depth: int, *, has_succeeded: bool) -> None:
        self._directory = directory
        self._depth = depth
        self._has_succeeded = has_succeeded  # the process as a whole
        self._directory_stack: list[str | None] = []
        self._may_have_exited = False

    def run_steps(self, steps: list[Step], *, is_certain: bool, has_succeeded: bool) -> Iterator[Command]:
        """Yield the commands of `steps`."""
        chains: list[list[Step]] = []
        for step in steps:
            if step.operator in _CHAIN_OPERATORS:
                chains[-1].append(step)
            else:
                chains.append([step])
        # Only the last chain determines the exit status.
        last_index = max((index for index, chain in enumerate(chains) if chain[0].words or chain[0].blocks), default=0)
        for index, chain in enumerate(chains):
            is_background = index + 1 < len(chains) and chains[index + 1][0].operator == "&"
            yield from self._run_chain(
                chain, is_certain=is_certain and not is_background, has_succeeded=has_succeeded and index == last_index
            )

    def _run_chain(self, chain: list[Step], *, is_certain: bool, has_succeeded: bool) -> Iterator[Command]:
        """Yield the commands of steps that are joined by `&&`, `||` and pipes."""
        last_or_index = max((index for index, step in enumerate(chain) if step.operator == "||"), default=-1)
        is_reached = True
        is_success_implied = has_succeeded and last_or_index < 0
        is_after_cd = False
        for index, step in enumerate(chain):
            if step.operator == "||":
                is_reached = False
            elif step.operator == "&&":  # a chain's success implies that of each step after its last `||`
                is_success_implied = has_succeeded and index > last_or_index
                is_reached = is_success_implied or (is_reached and is_after_cd)
            is_negated = "!" in step.words[:2]  # success then means that the command failed
            is_piped = index + 1 < len(chain) and chain[index + 1].operator in _PIPE_OPERATORS
            step_is_certain = is_certain and is_reached and not self._may_have_exited and not is_negated
            step_has_succeeded = is_success_implied and not is_piped

            words, blocks = _strip_prefixes(step.words), step.blocks
            program = get_program_name(words[0]) if words else ""
            if program in _SHELLS and not blocks and (script := _get_inline_script(program, words)):
                words, blocks = [], [Block("subshell", Parser(script, self._depth).parse_steps())]
            for block in blocks:
                yield from self._run_block(block, is_certain=step_is_certain, has_succeeded=step_has_succeeded)
            if words and program not in ("for", "foreach", "function"):
                yield Command(words, step_is_certain, self._directory, step_is_certain and step_has_succeeded)

            is_after_cd = program in _CD_COMMANDS or program in _POPD_COMMANDS
            if is_after_cd:
                self._change_directory(program, words[1:], is_certain=step_is_certain)
            elif program in ("exit", "return"):
                # An `exit 1` cannot have run in a process that succeeded.
                is_failure = (words[1].isdigit() and words[1] != "0") if words[1:] else step.operator == "||"
                self._may_have_exited |= not (is_failure and self._has_succeeded)

    def _run_block(self, block: Block, *, is_certain: bool, has_succeeded: bool) -> Iterator[Command]:
        is_certain = is_certain and block.kind != "conditional"
        has_succeeded = has_succeeded and block.kind != "substitution"
        shell = self
        if block.kind in ("subshell", "substitution"):
            shell = _ShellSimulator(self._directory, self._depth, has_succeeded=has_succeeded)
        shell._depth += 1
        yield from shell.run_steps(block.steps, is_certain=is_certain, has_succeeded=has_succeeded)
        shell._depth -= 1

    def _change_directory(self, program: str, arguments: list[str], *, is_certain: bool) -> None:
        if program in _POPD_COMMANDS:
            directory = self._directory_stack.pop() if self._directory_stack else UNKNOWN_DIRECTORY
        else:
            paths = [argument for argument in arguments if argument == "-" or not argument.startswith("-")]
            if len(paths) > 1 and paths[0].lower() == "/d":  # an option of cmd.exe
                del paths[0]
            directory = join_directory(self._directory, paths[0]) if paths else UNKNOWN_DIRECTORY
            if program in _PUSHD_COMMANDS:
                self._directory_stack.append(self._directory)
        self._directory = directory if is_certain else UNKNOWN_DIRECTORY


def _strip_prefixes(words: list[str]) -> list[str]:
    """Return `words` without the keywords, assignments and wrappers that precede the program."""
    remaining = deque(words)
    while remaining:
        word = remaining[0]
        program = get_program_name(word)
        variable, equals_sign, value = word.partition("=")
        if word in PREFIX_KEYWORDS:
            remaining.popleft()
        elif equals_sign and variable.removeprefix("$").removeprefix("env:").isidentifier():
            remaining.popleft()
            if word.startswith("$") and value and remaining:  # PowerShell's `$output=git status`
                remaining.appendleft(value)
        elif word.startswith("$") and len(remaining) > 1 and remaining[1] == "=":
            remaining.popleft()
            remaining.popleft()
        elif program in _WRAPPER_VALUE_OPTIONS:
            wrapper_words = _pop_wrapper_words(program, remaining)
            non_wrapping_options = _NON_WRAPPING_OPTIONS.get(program, ())
            if not remaining or any(option.startswith(non_wrapping_options) for option in wrapper_words):
                return [*wrapper_words, *remaining]
        else:
            break
    return list(remaining)


def _pop_wrapper_words(wrapper: str, words: deque[str]) -> list[str]:
    """Remove and return the start of `words`, up to the command that `wrapper` runs."""
    wrapper_words = [words.popleft()]
    while words and (words[0].startswith("-") or wrapper_words[-1] in _WRAPPER_VALUE_OPTIONS[wrapper]):
        wrapper_words.append(words.popleft())
    if wrapper == "timeout" and words:  # the duration
        wrapper_words.append(words.popleft())
    return wrapper_words


def _get_inline_script(shell: str, words: list[str]) -> str | None:
    """Return the command line that `words` passes to `shell`, as in `bash -c SCRIPT`, or None."""
    for index, word in enumerate(words[1:-1], 1):
        if shell in _WINDOWS_SHELLS:
            if word.lower() in ("-c", "-command", "/c"):
                return words[-1] if index + 2 == len(words) else shlex.join(words[index + 1 :])
            if word.lower().startswith(("-f", "-w")):  # a script file, or another working directory
                break
        elif not word.startswith("-"):
            if not words[index - 1].endswith("o"):  # `-o pipefail`; any other operand is a script file
                break
        elif "c" in word and "n" not in word and not word.startswith("--"):
            return words[index + 1]
    return None
