"""Which edits of the team's files keep a UUID."""

import json
import shutil
from contextlib import closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from avatar_bridge.storage.agents import agent_store
from avatar_bridge.storage.agents.agent_store import load_team
from avatar_bridge.storage.database import Store
from avatar_bridge.storage.messages import message_queue
from avatar_bridge.storage.messages.registrations import MessageTarget
from tests.support.builders import make_team_file

CREATED_AT, LATER_CREATED_AT = "2026-01-01T00:00:00Z", "2026-06-01T00:00:00Z"


@pytest.fixture
def write_team(tmp_path):
    """A function that writes a team, and returns its active members' UUIDs by name."""
    store = Store()

    def write_team(*names, registry=None, directories=None, alumni=(), project="project"):
        shutil.rmtree(squad_directory := tmp_path / project / ".squad", ignore_errors=True)
        (squad_directory / "casting").mkdir(parents=True)
        rows = [f"{name} | Dev | agents/{(directories or {}).get(name, name.lower())}/charter.md" for name in names]
        (squad_directory / "team.md").write_text(
            make_team_file(*rows, columns="Name | Role | Charter"), encoding="utf-8"
        )
        (squad_directory / "casting/registry.json").write_text(json.dumps({"agents": registry or {}}))
        for name in alumni:
            (squad_directory / "agents/_alumni" / name).mkdir(parents=True)
            (squad_directory / "agents/_alumni" / name / "charter.md").write_text(f"# {name.title()} — Dev\n")
        return {
            member.name: member.agent_id for member in load_team(squad_directory.parent, store).roster.active_members
        }

    yield write_team
    store.close()


def make_registry_entry(name, created_at=CREATED_AT, **extra_fields):
    return {"persistent_name": name, "created_at": created_at, **extra_fields}


def test_previous_name_keeps_uuid(write_team):
    ned = write_team("Ned")["Ned"]
    assert write_team("Conseil", registry={"x": make_registry_entry("Conseil", previous_name="Ned")}) == {
        "Conseil": ned
    }


def test_same_charter_directory_keeps_uuid(write_team):
    ned = write_team("Ned")["Ned"]
    assert write_team("Conseil", directories={"Conseil": "ned"}) == {"Conseil": ned}


def test_same_registry_key_and_creation_time_keep_uuid(write_team):
    ned = write_team("Ned", registry={"backend": make_registry_entry("Ned")})["Ned"]
    assert write_team("Conseil", registry={"backend": make_registry_entry("Conseil")}) == {"Conseil": ned}


@pytest.mark.parametrize(
    "registry",
    [{"other": make_registry_entry("Conseil")}, {"backend": make_registry_entry("Conseil", LATER_CREATED_AT)}],
)
def test_registry_key_or_creation_time_alone_gives_new_uuid(write_team, registry):
    ned = write_team("Ned", registry={"backend": make_registry_entry("Ned")})["Ned"]
    assert write_team("Conseil", registry=registry)["Conseil"] != ned


def test_successor_in_retired_members_directory_gets_new_uuid(write_team):
    ned = write_team("Ned")["Ned"]
    assert write_team("Conseil", directories={"Conseil": "ned"}, alumni=["ned"])["Conseil"] != ned


def test_successor_with_retired_members_name_gets_new_uuid(write_team):
    first = write_team("Ned", "Pip")["Ned"]
    write_team("Pip", alumni=["ned"])
    assert write_team("Ned", "Pip", alumni=["ned"])["Ned"] != first


def test_switching_branches_creates_no_uuid(write_team):
    main = {"registry": {"backend": make_registry_entry("Ned")}}
    topic = {"directories": {"Conseil": "ned"}, "alumni": ["pip"]}
    before = write_team("Ned", "Pip", **main), write_team("Conseil", "Flask", **topic)
    for _ in range(2):
        assert (write_team("Ned", "Pip", **main), write_team("Conseil", "Flask", **topic)) == before


def test_uuid_differs_between_projects_but_not_between_work_trees(write_team, tmp_path):
    (git_directory := tmp_path / "project/.git/worktrees/tree").mkdir(parents=True)
    (git_directory / "commondir").write_text("../..\n")
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/.git").write_text(f"gitdir: {git_directory}\n", encoding="utf-8")
    assert write_team("Ned") == write_team("Ned", project="tree") != write_team("Ned", project="other")


def test_name_with_replacement_character_gets_uuid(write_team):
    assert all(write_team("\ufffd Ned", "Zo\ufffd").values())


CHARTER = "# Aouda — Frontend Developer\n\n> Builds pages.\n"
ACTIVE = {"row": "active", "charter": CHARTER, "alumni": None, "status": "active"}
RETIRED = {"row": None, "charter": None, "alumni": CHARTER, "status": "retired"}
CHARTER_MOVED = {"charter": None, "alumni": CHARTER}
EDITS = [
    *({key: value} for state in (ACTIVE, RETIRED) for key, value in state.items()),
    CHARTER_MOVED,
    {"row": "retired"},
    ACTIVE,
]


def write_and_load_aoudas(
    project, store, files, *, registry=True, has_charter_path=True, role="Frontend Dev", created_at=CREATED_AT
):
    """Write a team whose files describe Aouda as `files` says, and return the members of that name."""
    shutil.rmtree(squad_directory := project / ".squad", ignore_errors=True)
    charter_path = "agents/aouda/charter.md" if has_charter_path else ""
    rows = [f"Aouda | {role} | {charter_path} | {files['row']}"] if files["row"] else []
    contents = {
        "team.md": make_team_file("Pip | Cook | | active", *rows, columns="Name | Role | Charter | Status"),
        "agents/aouda/charter.md": files["charter"],
        "agents/_alumni/aouda/charter.md": files["alumni"],
        "casting/registry.json": registry
        and json.dumps({"ui": make_registry_entry("Aouda", created_at, status=files["status"])}),
    }
    for name, content in contents.items():
        if content:
            (squad_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (squad_directory / name).write_text(content, encoding="utf-8")
    return [member for member in load_team(project, store).roster.members if member.name == "Aouda"]


given_edits = given(
    edits=st.lists(st.sampled_from(EDITS), max_size=8), registry=st.booleans(), has_charter_path=st.booleans()
)


@settings(max_examples=8)
@given_edits
@example(edits=[CHARTER_MOVED, {"row": None}], registry=False, has_charter_path=True)
@example(
    edits=[RETIRED, {"row": "active"}, {"charter": CHARTER}, {"alumni": None}], registry=True, has_charter_path=True
)
def test_undone_retirement_keeps_uuid_and_messages(tmp_path_factory, edits, registry, has_charter_path):
    assert_uuid_survives_edits(tmp_path_factory.mktemp("project"), edits, registry, has_charter_path)


@pytest.mark.soak
@settings(max_examples=80)
@given_edits
def test_undone_retirement_keeps_uuid_for_many_edit_sequences(tmp_path_factory, edits, registry, has_charter_path):
    assert_uuid_survives_edits(tmp_path_factory.mktemp("project"), edits, registry, has_charter_path)


def assert_uuid_survives_edits(project, edits, registry, has_charter_path):
    """Apply `edits` between two active states, and assert that Aouda keeps one UUID and all messages."""
    files = {}
    message_count = 0
    was_retired = False
    members_by_edit = []
    with closing(Store()) as store:
        for edit in (ACTIVE, *edits, ACTIVE):
            files |= edit
            members = write_and_load_aoudas(project, store, files, registry=registry, has_charter_path=has_charter_path)
            members_by_edit.append(members)
            was_retired = was_retired or files["row"] != "active"
            assert was_retired or [member.agent_id for member in members] == [members_by_edit[0][0].agent_id]
            with store.write_transaction() as db:
                for member in members:
                    message_queue.enqueue_message(
                        db, agent_store.get_or_create_user_sender(db, project), MessageTarget(member.agent_id), "Hello"
                    )
                    message_count += 1
        [first], [last] = members_by_edit[0], members_by_edit[-1]
        assert (last.agent_id, last.is_retired) == (first.agent_id, False)
        with store.read_transaction() as db:
            assert [message["toAgentUuid"] for message in message_queue.list_messages(db, project)] == [
                first.agent_id
            ] * message_count


def test_alumni_copy_of_active_member_is_not_another_agent(tmp_path):
    with closing(Store()) as store:
        [with_copy] = write_and_load_aoudas(tmp_path, store, ACTIVE | {"alumni": CHARTER})
        assert write_and_load_aoudas(tmp_path, store, ACTIVE) == [with_copy]


@pytest.mark.parametrize(
    "intermediate_states", [[], [RETIRED], [ACTIVE | CHARTER_MOVED, RETIRED, RETIRED | {"row": "active"}]]
)
@pytest.mark.parametrize(
    ("charter", "options"),
    [
        ("# Aouda\n\n> Draws maps.", {"registry": False}),
        ("# Aouda", {"registry": False, "role": "Pilot"}),
        (CHARTER, {"created_at": LATER_CREATED_AT}),
    ],
    ids=["tagline", "role", "date"],
)
def test_successor_keeps_its_uuid_after_alumni_are_deleted(tmp_path, intermediate_states, charter, options):
    with closing(Store()) as store:
        for files in (ACTIVE, *intermediate_states):
            *_, first = write_and_load_aoudas(tmp_path, store, files, registry="created_at" in options)
        successor = ACTIVE | {"charter": charter, "alumni": CHARTER}
        new, old = write_and_load_aoudas(tmp_path, store, successor, **options)
        assert old.agent_id == first.agent_id != new.agent_id
        later = write_and_load_aoudas(tmp_path, store, successor | {"alumni": None}, **options)
        assert [member.agent_id for member in later] == [new.agent_id, old.agent_id]


def test_each_branch_keeps_its_own_agent_of_one_name(tmp_path):
    topic = ACTIVE | {"charter": "# Aouda", "alumni": CHARTER}
    with closing(Store()) as store:
        agent_ids = [
            write_and_load_aoudas(tmp_path, store, files, registry=False, role=role)[0].agent_id
            for files, role in [(ACTIVE, "Dev"), (topic, "Pilot"), (ACTIVE, "Dev"), (ACTIVE, "Dev")] * 2
        ]
    old, new = agent_ids[:2]
    assert old != new and agent_ids == [old, new, old, old] * 2
