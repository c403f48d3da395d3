"""Parsing a bash or PowerShell command line into steps, words and nested blocks.

One parser reads both dialects, and expands nothing. Where the dialects conflict, it compromises: a backslash escapes
only a shell metacharacter, and never in a word that starts like a Windows path; a backtick is an ordinary character,
except as a line continuation.
"""

import re
from typing import Literal, NamedTuple

MAX_WORD_LENGTH = 8000  # a longer word keeps its quotes, and is not taken for a path
REDIRECTIONS = ("<<<", "<<-", "&>>", "*>>", "*>&", "<<", ">>", ">&", "<&", "&>", "*>", ">|", "<", ">")
PREFIX_KEYWORDS = frozenset({"if", "elif", "else", "while", "until", "!"})  # a command follows each of these

_MAX_NESTING_DEPTH = 24
_CLOSING_KEYWORDS = frozendict({"then": "fi", "do": "done", "case": "esac"})
_OPERATORS = (*REDIRECTIONS, "&&", "||", "|&", "|", "&", ";", "\n", "(", ")", "{", "}")  # before their own prefixes
_LINE_CONTINUATIONS = ("\\\n", "\\\r\n", "`\n", "`\r\n")
_HERE_STRING_OPENERS = ("@'\n", "@'\r\n", '@"\n', '@"\r\n')
_WINDOWS_PATH_PREFIXES = (".\\", "..\\", "~\\", "\\\\", "$env:")
_WORD_TERMINATORS = " \t\r\n;&|()<>"
_ESCAPABLE_CHARACTERS = _WORD_TERMINATORS + "\"'\\$`#{}]"  # before any other, a backslash is a path separator
_SHORT_CIRCUIT_OPERATORS = ("-and", "-or", "?", "??")  # PowerShell may not evaluate what follows these
_ESCAPABLE_IN_DOUBLE_QUOTES = '"\\$`\n'
_ORDINARY_CHARACTERS = re.compile(r"""[^ \t\r\n;&|()<>"'\\$@{}]*""")

_BlockKind = Literal["group", "subshell", "substitution", "conditional"]


class Block(NamedTuple):
    """Steps nested in another step.

    A `group` is `{ ...; }`, a `subshell` is `( ... )` and a `substitution` is `$( ... )`. A `conditional` block may
    never run: it is the body of a branch, a loop or a function.
    """

    kind: _BlockKind
    steps: list[Step]


class Step(NamedTuple):
    """What stands between two control operators: one command, without its redirections."""

    operator: str  # joins it to the previous step; ";" for the first
    words: list[str]
    blocks: list[Block]


class Token(NamedTuple):
    """A word, an operator, or the end of the input."""

    kind: Literal["word", "operator", "end"]
    text: str  # a word's quotes are removed, unless it contains a substitution or is a here-string
    start: int
    source: str = ""  # a word as it was written
    substitutions: tuple[Block, ...] = ()


class _HereDocument(NamedTuple):
    delimiter: str
    strips_tabs: bool


class Parser:
    """A recursive-descent parser of `command_line`, which is itself nested `depth` blocks deep.

    It raises no errors: the input ends at an unterminated quote, or where the nesting is too deep.
    """

    def __init__(self, command_line: str, depth: int = 0) -> None:
        self._text = command_line
        self._position = 0
        self._depth = depth
        self._pending_here_documents: list[_HereDocument] = []  # their bodies start after the next newline

    def parse_steps(self, terminator: str | None = None) -> list[Step]:
        """Return the steps up to the operator or keyword `terminator`, or up to the end. The last may be empty."""
        self._depth += 1
        if self._depth > _MAX_NESTING_DEPTH:
            self._position = len(self._text)
        steps: list[Step] = []
        step = Step(";", [], [])
        allows_keyword = True
        is_after_elif = False
        may_short_circuit = False
        previous = Token("operator", ";", self._position)
        while (token := self.read_token()).kind != "end":
            is_empty = not (step.words or step.blocks)
            keyword = token.source if allows_keyword else ""
            if terminator == (token.text if token.kind == "operator" else keyword):
                break
            if keyword == "then" and is_after_elif:  # it shares the `fi` of the first `then`
                is_after_elif = False
            elif keyword in _CLOSING_KEYWORDS:
                if keyword == "do" and is_empty and steps and steps[-1].words[:1] == ["for"]:
                    step = steps.pop()  # the `;` before `do` does not end the chain that the loop is in
                step.blocks.append(Block("conditional", self.parse_steps(_CLOSING_KEYWORDS[keyword])))
            elif token.kind == "word":
                is_expression = self._is_string_expression(token, step, previous)
                step.words.append(token.source if is_expression else token.text)
                for substitution in token.substitutions:
                    step.blocks.append(substitution._replace(kind="conditional") if may_short_circuit else substitution)
                may_short_circuit = may_short_circuit or token.text.lower() in _SHORT_CIRCUIT_OPERATORS
                allows_keyword = keyword in PREFIX_KEYWORDS
                is_after_elif = is_after_elif or keyword == "elif"
            elif token.text in REDIRECTIONS:
                self._skip_redirection_target(token.text)
            elif token.text == "(":
                if len(step.words) == 1 and self._text.startswith(")", self._position):
                    step.words.clear()  # `name()` defines a function, and does not call it
                is_evaluated = _precedes_expression(previous.source) and not may_short_circuit
                kind: _BlockKind = "subshell" if is_empty else "substitution" if is_evaluated else "conditional"
                step.blocks.append(Block(kind, self.parse_steps(")")))
            elif token.text == "{":
                # At the start of a line, it may belong to a function or an `if` on the previous line.
                is_group = is_empty and step.operator != "\n"
                step.blocks.append(Block("group" if is_group else "conditional", self.parse_steps("}")))
            elif token.text == ")":  # the step so far was a pattern of `case`
                step = Step(";", [], [])
                allows_keyword = True
            elif not is_empty:
                steps.append(step)
                step = Step(token.text, [], [])
                may_short_circuit = False
                allows_keyword = True
            previous = token
        self._depth -= 1
        return [*steps, step]

    def read_token(self) -> Token:
        """Consume and return the next token. Comments and the bodies of here-documents are skipped."""
        self._skip_whitespace_and_comments()
        text, start = self._text, self._position
        if start >= len(text):
            return Token("end", "", start)
        if text[start].isdigit() and text.startswith(("<", ">"), start + 1):  # the file descriptor in `2>`
            self._position += 1
        if text.startswith(("<(", ">(", "(("), self._position) or not text.startswith(_OPERATORS, self._position):
            return self._read_word()
        if text[start] == "{":
            word = self._read_word()  # such as `{a,b}`; empty if the brace opens a block
            if word.text or word.kind == "end":
                return word
        operator = next(operator for operator in _OPERATORS if text.startswith(operator, self._position))
        self._position += len(operator)
        if operator == "\n":
            self._skip_here_documents()
        return Token("operator", operator, start)

    def _is_string_expression(self, word: Token, step: Step, previous: Token) -> bool:
        """Return whether `word` is a quoted string on its own, which PowerShell evaluates and does not run."""
        if not word.source.startswith(("'", '"')) or previous.text == "&":
            return False
        if step.words and not (len(step.words) == 2 and step.words[1] == "="):
            return False
        self._skip_whitespace_and_comments()
        return self._position >= len(self._text) or self._text[self._position] in ";\n})"

    def _skip_redirection_target(self, operator: str) -> None:
        target = self.read_token()
        if operator in ("<<", "<<-"):
            self._pending_here_documents.append(_HereDocument(target.text.removeprefix("\\"), operator == "<<-"))

    def _skip_whitespace_and_comments(self) -> None:
        text = self._text
        while self._position < len(text):
            if text[self._position] in " \t\r":
                self._position += 1
            elif text.startswith(_LINE_CONTINUATIONS, self._position):
                self._skip_past("\n")
            elif text[self._position] == "#":
                self._position = self._find_next("\n")
            elif text.startswith("<#", self._position):
                self._skip_past("#>")
            else:
                return

    def _skip_here_documents(self) -> None:
        for delimiter, strips_tabs in self._pending_here_documents:
            while self._position < len(self._text):
                line_end = self._find_next("\n")
                line = self._text[self._position : line_end].rstrip("\r")
                self._position = line_end + 1
                if (line.lstrip("\t") if strips_tabs else line) == delimiter:
                    break
        self._pending_here_documents.clear()

    def _skip_arithmetic(self, start: int) -> None:
        """Skip the `((1 << 2))` at `start`, in which `<<` opens no here-document."""
        self._position = self._text.index("(", start) + 1
        open_count = 1
        while open_count and self._position < len(self._text):
            open_count += {"(": 1, ")": -1}.get(self._text[self._position], 0)
            self._position += 1

    def _skip_past(self, substring: str) -> None:
        """Move past the next `substring`. If there is none, the position is beyond the end of the text."""
        self._position = self._find_next(substring) + len(substring)

    def _find_next(self, substring: str) -> int:
        """Return the index of the next `substring`, or the length of the text."""
        index = self._text.find(substring, self._position)
        return len(self._text) if index < 0 else index

    def _read_word(self) -> Token:
        """Consume and return the word at the current position, or an "end" token if it has an unterminated quote."""
        text, start = self._text, self._position
        is_windows_path = _starts_like_windows_path(text[start : start + 8])
        open_quote = ""
        has_escapes = False
        is_verbatim = False
        open_brace_indexes: list[int] = []
        substitutions: list[Block] = []
        while True:
            if ordinary := _ORDINARY_CHARACTERS.match(text, self._position):
                self._position = max(self._position, ordinary.end())
            index = self._position
            if index >= len(text):
                break
            character, next_character = text[index], text[index + 1 : index + 2]
            self._position += 1
            if character == "\\" and next_character and next_character in _ESCAPABLE_CHARACTERS and not is_windows_path:
                self._position += 1
                has_escapes = True
            elif character == open_quote:
                open_quote = ""
            elif open_quote == "'":
                continue
            elif text.startswith("$((", index) or (index == start and text.startswith("((", index)):
                self._skip_arithmetic(index)
                is_verbatim = True
            elif next_character == "(" and (character == "$" or (index == start and character in "<>")):
                self._position += 1
                substitutions.append(Block("substitution", self.parse_steps(")")))
                is_verbatim = True
            elif open_quote:
                continue
            elif character == '"':
                open_quote = '"'
            elif character == "'":
                self._skip_past("'")
            elif character == "$" and next_character == "'":  # the only single quotes that allow escapes
                self._position += 1
                open_quote = "'"
                is_verbatim = True
            elif character == "$" and next_character == "{":
                self._skip_past("}")
            elif text.startswith(_HERE_STRING_OPENERS, index):
                self._skip_past(f"\n{next_character}@")
                is_verbatim = True
            elif character == "{":
                open_brace_indexes.append(index)
            elif character == "}" and open_brace_indexes:
                open_brace_indexes.pop()
            elif character in _WORD_TERMINATORS or character == "}":
                self._position = index
                break
        if open_quote or self._position > len(text):
            return Token("end", "", start)
        if open_brace_indexes and not substitutions:  # unlike the brace in `stash@{0}`, this one opens a block
            self._position = open_brace_indexes[-1]
        source = text[start : self._position]
        word = source if is_verbatim else _remove_quotes(source, has_escapes=has_escapes)
        return Token("word", word, start, source, tuple(substitutions))


def _precedes_expression(word: str) -> bool:
    """Return whether PowerShell evaluates parentheses after `word`: `if (...)`, `-Name (...)` or `$name = (...)`."""
    return word in ("if", "=") or word.startswith("-") or (word.startswith("$") and word.endswith("="))


def _starts_like_windows_path(word: str) -> bool:
    word = word.lstrip('"').lower()
    return word[1:3] == ":\\" or word.startswith(_WINDOWS_PATH_PREFIXES)


def _remove_quotes(word: str, *, has_escapes: bool) -> str:
    """Return `word` without its quotes and, if `has_escapes`, without the backslashes that bash removes.

    `shlex` would keep the backslash in `"\\$name"`, and takes quadratic time.
    """
    if len(word) > MAX_WORD_LENGTH or not (has_escapes or '"' in word or "'" in word):
        return word
    result: list[str] = []
    open_quote = ""
    characters = iter(word)
    for character in characters:
        if character == "\\" and has_escapes and open_quote != "'":
            escaped = next(characters, "")
            if not escaped or (open_quote and escaped not in _ESCAPABLE_IN_DOUBLE_QUOTES):
                result.append("\\")
            if escaped != "\n":
                result.append(escaped)
        elif character == open_quote:
            open_quote = ""
        elif character in "\"'" and not open_quote:
            open_quote = character
        else:
            result.append(character)
    return word if open_quote else "".join(result)
