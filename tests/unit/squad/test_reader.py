"""Reading a team from its files."""

import json
import os
import sys

import pytest

from avatar_bridge.common.text import normalize_name
from avatar_bridge.squad.reader import TeamReader
from avatar_bridge.storage.agents.matching import match_agents
from tests.support.builders import make_team_file

TWO_MEMBER_TEAM = make_team_file("Ishmael | Tester", "Zoë | Lead")


def write_team_files(project, files):
    (project / ".git").mkdir(exist_ok=True)
    for name, content in files.items():
        (path := project / ".squad" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return project


def get_active_names(team):
    return [member.name for member in team.roster.active_members]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encoding_is_detected_from_the_byte_order_mark(tmp_path, encoding):
    team = TeamReader().read_team(write_team_files(tmp_path, {"team.md": TWO_MEMBER_TEAM.encode(encoding)}))
    assert (get_active_names(team), team.problems) == (["Ishmael", "Zoë"], ())


@pytest.mark.parametrize(
    "text",
    [
        make_team_file("Ishmael | Tester", heading="## Members\n\n### Full-Stack")
        + make_team_file("Zoë | Lead", heading="### Data & Models")[6:],
        make_team_file("Ishmael | Tester", "Zoë | Lead", heading="## Members and Models"),
        TWO_MEMBER_TEAM + make_team_file("api | src/api", heading="## Repositories", columns="Name | Path")[6:],
        TWO_MEMBER_TEAM + make_team_file("github | Issues", heading="## MCP Servers", columns="Name | Function")[6:],
        make_team_file(
            "Ishmael | Tester | Active, former lead", "Zoë | Human-Centered Design | -", columns="Name | Role | Status"
        ),
        make_team_file("Ishmael | Tester | Active", "Zoë | Lead", columns="Name | Role | Status").rstrip(),
        make_team_file("\x1b[32mIshmael\x1b[0m | Tester", "Zoë | Lead"),
    ],
    ids=["sub-teams", "a mixed heading", "paths", "servers", "misleading words", "a short last row", "color codes"],
)
def test_ambiguous_layouts_give_the_right_members(tmp_path, text):
    team = TeamReader().read_team(write_team_files(tmp_path, {"team.md": text}))
    assert (get_active_names(team), team.problems) == (["Ishmael", "Zoë"], ())


def test_list_outside_the_members_section_defines_no_member(tmp_path):
    text = "# Team\n\n## Members\n\n### Core Team (1 specialist)\n\n- Pip — Dev\n\n## Team Rules\n\n- Tone: dry\n"
    assert get_active_names(TeamReader().read_team(write_team_files(tmp_path, {"team.md": text}))) == ["Pip"]


@pytest.mark.parametrize(
    ("name", "encoding"), [("Zoë", "cp1252"), ("Émile", "cp1252"), ("É. Zola", "cp1252"), ("Иван", "cp1251")]
)
def test_legacy_encoding_is_reported(tmp_path, name, encoding):
    team = TeamReader().read_team(
        write_team_files(tmp_path, {"team.md": make_team_file("Pip | Dev", f"{name} | Lead").encode(encoding)})
    )
    assert "not UTF-8" in team.problems[0]
    assert not team.is_complete


def test_invalid_byte_outside_the_table_is_ignored(tmp_path):
    team = TeamReader().read_team(write_team_files(tmp_path, {"team.md": TWO_MEMBER_TEAM.encode() + b"\nCaf\xe9\n"}))
    assert (get_active_names(team), team.problems, team.is_complete) == (["Ishmael", "Zoë"], (), True)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("\ufffd Pip", "Pip"),
        ("\ufffd📋 Pip \ufffd", "Pip"),
        ("\ufffdPip", "Pip"),
        ("Zo\ufffd", "Zo\ufffd"),
        ("\ufffdmile", "\ufffdmile"),
        (":star: 1️⃣ Pip ℹ️ :tada:", "Pip"),
        ("Pip " + "⭐️" * 40 + " II", "Pip " + "⭐️" * 40 + " II"),
    ],
)
def test_intact_or_undecodable_emoji_keep_the_team_trusted(tmp_path, cell, expected):
    team = TeamReader().read_team(write_team_files(tmp_path, {"team.md": make_team_file(f"{cell} | {cell}")}))
    [member] = team.roster.active_members
    assert (member.name, member.role, team.problems, team.is_complete) == (expected, expected, (), True)


@pytest.mark.parametrize(
    "invalid_text",
    ["", TWO_MEMBER_TEAM[:-9], "<<<<<<< HEAD\n" + TWO_MEMBER_TEAM + "=======\n>>>>>>> x\n", "x" * 5_000_000],
    ids=["empty", "truncated", "conflict", "oversized"],
)
def test_invalid_file_keeps_the_last_valid_roster(tmp_path, invalid_text):
    reader = TeamReader()
    reader.read_team(write_team_files(tmp_path, {"team.md": TWO_MEMBER_TEAM}))
    team = reader.read_team(write_team_files(tmp_path, {"team.md": invalid_text}))
    assert get_active_names(team) == ["Ishmael", "Zoë"]
    assert "team.md" in team.problems[0]


def test_charter_outside_the_team_directory_is_not_read(tmp_path):
    (tmp_path / "secret.md").write_text("# X\n\n> The secret.\n")
    table = make_team_file(
        "Ishmael | Tester | ../secret.md",
        f"Pip | Lead | {tmp_path}/secret.md",
        "Stubb | Dev | -",
        columns="Name | Role | Charter",
    )
    write_team_files(tmp_path, {"team.md": table, "agents/stubb/notes.md": ""})
    if os.name != "nt":
        (tmp_path / ".squad/agents/stubb/charter.md").symlink_to(tmp_path / "secret.md")
    assert [member.tagline for member in TeamReader().read_team(tmp_path).roster.active_members] == [None] * 3


def test_retired_member_keeps_its_name_but_not_a_shared_alias(tmp_path):
    entries = {"qa": {"persistent_name": "Fedallah", "status": "retired", "role": "Tester"}}
    roster = (
        TeamReader()
        .read_team(
            write_team_files(
                tmp_path, {"team.md": TWO_MEMBER_TEAM, "casting/registry.json": json.dumps({"agents": entries})}
            )
        )
        .roster
    )
    assert roster.find_by_name("fedallah").is_retired
    assert roster.find_by_alias("tester").name == "Ishmael"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the Linux config directory")
def test_external_state_has_precedence_over_the_local_team(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    (external_directory := tmp_path / "config/squad/projects/pequod").mkdir(parents=True)
    (external_directory / "team.md").write_text(make_team_file("Ahab | Lead"))
    config = json.dumps({"stateLocation": "external", "projectKey": "pequod"})
    assert get_active_names(
        TeamReader().read_team(write_team_files(tmp_path, {"team.md": TWO_MEMBER_TEAM, "config.json": config}))
    ) == ["Ahab"]


@pytest.mark.parametrize(
    ("config", "path"),
    [
        ({"teamRoot": "../missing"}, "../missing"),
        ({"teamRoot": "D:\\code\\pequod"}, "D:\\code\\pequod"),
        ({"stateLocation": "external", "projectKey": "no-such-team"}, f"projects{os.sep}no-such-team"),
    ],
)
def test_broken_link_is_reported_unless_there_is_a_local_team(tmp_path, config, path):
    reader = TeamReader()
    [problem] = reader.read_team(write_team_files(tmp_path, {"config.json": json.dumps(config)})).problems
    assert str(tmp_path / ".squad/config.json") in problem and path in problem
    team = reader.read_team(write_team_files(tmp_path, {"team.md": TWO_MEMBER_TEAM}))
    assert (get_active_names(team), team.problems) == (["Ishmael", "Zoë"], ())


def test_target_of_a_broken_link_is_watched(tmp_path):
    reader = TeamReader()
    reader.read_team(write_team_files(tmp_path, {}))
    assert (
        tmp_path / "hq/team.md"
        in reader.read_team(write_team_files(tmp_path, {"config.json": '{"teamRoot": "hq"}'})).watched_paths
    )


def test_presets_do_not_make_the_home_directory_the_project(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / ".squad/presets").mkdir(parents=True)
    (notes_directory := tmp_path / "work/notes").mkdir(parents=True)
    assert TeamReader().read_team(notes_directory).project == notes_directory
    (tmp_path / "work/.squad").mkdir()
    assert TeamReader().read_team(notes_directory).project == tmp_path / "work"


@pytest.mark.parametrize(
    ("charter", "expected"),
    [
        ("# {Name} — {Role}\n\n> {One line — what drives them}\n\n- **Name:** {Name}", ("pip", None, None)),
        ("# Pip — Cook\n\n> Expert in {domain}.\n\n- **Role:** {{Role title}}", ("Pip", "Cook", None)),
        ("# Pip — Cook\n\n> Owns /users/{id} and `{}`.", ("Pip", "Cook", "Owns /users/{id} and {}.")),
    ],
)
def test_template_placeholders_are_ignored(tmp_path, charter, expected):
    files = {"team.md": make_team_file("Ahab | {role}"), "agents/_alumni/pip/charter.md": charter}
    ahab, pip = TeamReader().read_team(write_team_files(tmp_path, files)).roster.members
    assert (ahab.role, (pip.name, pip.role, pip.tagline)) == (None, expected)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (TWO_MEMBER_TEAM + "x" * 2**18, "256 KiB"),
        (TWO_MEMBER_TEAM + "|a|b|\n" * 5000, "5,000 lines"),
        (make_team_file(*"a" * 200, columns="Name | Role" + " | x" * 200), "30,000 table cells"),
    ],
    ids=["bytes", "lines", "cells"],
)
def test_oversized_team_file_is_rejected(tmp_path, text, limit):
    [problem] = TeamReader().read_team(write_team_files(tmp_path, {"team.md": text})).problems
    assert "team.md" in problem and limit in problem


def test_name_lookups_grow_linearly_with_the_team_size(tmp_path):
    def count_name_lookups(member_count):
        (project := tmp_path / str(member_count)).mkdir()
        cast = {f"slot{index}": f"Member {index}" for index in range(member_count)}
        files = {f"agents/{slot}/charter.md": f"# Someone\n\n> Is {name}." for slot, name in cast.items()}
        files["team.md"] = make_team_file(
            *(f"{name} | Dev | {'Notes. ' * 60}" for name in cast.values()), columns="Name | Role | Notes"
        )
        files["casting/registry.json"] = json.dumps({"agents": cast, "assignments": [{"agents": cast}]})
        normalize_name.cache_clear()
        team = TeamReader().read_team(write_team_files(project, files))
        assert [member.tagline for member in team.roster.active_members] == [f"Is {name}." for name in cast.values()]
        assert len(match_agents(team.roster.members, team.roster.members).agents_by_index) == member_count
        return sum(normalize_name.cache_info()[:2])

    assert count_name_lookups(300) <= 10 * count_name_lookups(30)
