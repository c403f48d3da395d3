import sys

import pytest

from avatar_bridge.common.directories import get_config_path
from avatar_bridge.common.errors import FileError
from avatar_bridge.config.file import edit_config, load_config
from avatar_bridge.config.types import Config

VALID_TEXT = "# Café\n[budgets]\nrun = 10  # for one run\n"


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    monkeypatch.setenv("AVATAR_BRIDGE_HOME", str(tmp_path))
    return get_config_path()


def test_missing_file_gives_defaults_and_creates_nothing(config_path):
    assert load_config() == (Config(), None)
    assert not list(config_path.parent.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edit_keeps_comments_and_line_endings(config_path, encoding, newline):
    config_path.write_text(VALID_TEXT, encoding, newline=newline)
    assert load_config().config.budgets.run == 10
    with edit_config() as document:
        document["budgets"]["day"] = 50
    assert config_path.read_bytes().decode() == f"{VALID_TEXT}day = 50\n".replace("\n", newline)


@pytest.mark.parametrize(
    ("content", "expected_problem"),
    [
        (b"[budgets]\nrun = -1", "budgets.run must be greater than 0, got -1"),
        (b"[budgets]\nrun = 'ten'", 'budgets.run must be a number, got "ten"'),
        (b"[budgets]\nrun = true", "budgets.run must be a number, got true"),
        (b"[budgets.tokens]\nday = nan", "budgets.tokens.day must be a finite number, got NaN"),
        (b"[budgets]\nrnu = 1", "budgets.rnu is not a known key"),
        (b"budgets = 5", "budgets must be a table, got 5"),
        (b"[budgets.agents.Aouda]\nrun = 1", "budgets.agents.Aouda is not a member's UUID"),
        (b"[[notifications]]\ndelay = 5", "notifications[1].url is missing"),
        (
            b"[budgets]\nrun = 1,5",
            "is not valid TOML: Expected newline or end of document after a statement (at line 2",
        ),
        (b"\n# Caf\xe9\n", "line 2 is not valid utf-8"),
        (b"#" * 2**21, "is larger than 1 MiB"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_invalid_file_names_the_cause_and_keeps_last_valid_budgets(config_path, content, expected_problem):
    config_path.write_text(VALID_TEXT, "utf-8")
    load_config()
    config_path.write_bytes(content)
    config, problem = load_config()
    assert problem.startswith(f"{config_path}: {expected_problem}")
    assert config.budgets.run == 10
    with pytest.raises(FileError), edit_config():
        pass
    assert config_path.read_bytes() == content


def test_problem_never_quotes_a_destination(config_path):
    config_path.write_text('notifications = "ntfy://host/private-topic"')
    assert "private-topic" not in load_config().problem


def test_deleted_file_is_not_revived_by_a_later_invalid_one(config_path):
    config_path.write_text(VALID_TEXT, "utf-8")
    load_config()
    config_path.unlink()
    load_config()
    config_path.write_text("[")
    assert load_config().config == Config()


def test_invalid_edit_changes_nothing(config_path):
    with pytest.raises(FileError, match=r"budgets\.run must be greater than 0"), edit_config() as document:
        document["budgets"] = {"run": 0}
    assert not config_path.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and symbolic links")
def test_edit_follows_symbolic_link_and_makes_file_private(config_path, tmp_path):
    target = tmp_path / "dotfiles.toml"
    target.write_text(VALID_TEXT, "utf-8")
    config_path.symlink_to(target)
    with edit_config() as document:
        document["budgets"]["run"] = 5
    assert config_path.is_symlink() and "run = 5" in target.read_text("utf-8")
    assert target.stat().st_mode & 0o777 == 0o600
