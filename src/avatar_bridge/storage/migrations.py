"""The store's schema, as a list of migration steps.

A released step never changes: add a step, and a fixture of the new format. Timestamps are seconds since 1970. A
`project` column holds the result of `get_project_key`, which is the path of the project's directory.

Agents
- `agents`: one row for each member that a project has ever had, and one of kind "person" for the user. `folder` is the
  name of the member's charter directory. `registry_key` and `cast_at` are its key and creation time in Squad's casting
  registry. `retired_at` on a row that is not `retired` marks that it may be a retired agent that is being reinstated.
- `earlier_names`: the former names of each agent. `held_until` is when the rename was seen, if it was.

Messages
- `signal_queue`: one row for each message ("signal" is its name in SQL and on the wire). `aim` selects one run, any run
  of the agent, or its next run. `controller` is the receiver, `sent_text` what it was given, and `receipt` the id of
  the event that confirmed delivery. `body` has credentials masked; `verbatim_file` names the file with the original.
- `controller_registrations`: the live runs and connected programs that can receive an agent's messages. `since` is when
  one became active, and `takes_waiting` whether it accepts queued messages.

History
- `logs`: the log files that were indexed. `read_as` is the file's signature at that time (modification time, size and
  inode), "gone" if it was missing, or empty if it is unread. `stale` requests another read. `project` is set only if
  the user has assigned one.
- `sessions`: one row for each session. `folder` is its first working directory, and `top` that directory's repository
  root. `stray` marks an orphaned session: its directory is missing, and no project is known for it. `partial` marks a
  total that is a lower bound. `ended` means that Copilot had exited after `last_event_at`.
- `runs`: one row for each run, and for each session one of kind "main" and one of kind "unattributed". `who` is the
  agent key: a member's UUID, or "label:", "main:" or "unattributed:" and a name. `label` is the display name. `rewound`
  marks a row that a rewind removed from the log, and `copied` one that a fork copied from its parent session.
- `spending`: usage by run, turn, model and 15-minute slot. `runs` is 1 in the row of a run's start, else 0.
  `nano_credits` is in billionths, and `milli_premium` in thousandths of a premium request.
- `turns`: which session owns each turn, so that a fork's copy is not counted twice.
- `files`: the paths that each run wrote.

Projects
- `projects`: the known project paths. `origin` is the repository's first commit and the project's path within it, and
  `clone_time` identifies the clone. For a missing path, `goes_to` is the project that has taken over its rows.
  `last_stray` is the rowid of the last orphaned session that was compared with this project.
- `moved_rows`, `agent_snapshots`: the journal with which a takeover is undone. `home` is a row's original project.

`store_state` has a single row about the file itself.
"""

from collections.abc import Callable
from sqlite3 import Connection

from avatar_bridge.storage.project_merging import merge_path_variants

APPLICATION_ID = 0x41564252  # "AVBR"

# Step n takes a file from version n to n + 1.
MIGRATIONS: tuple[tuple[str | Callable[[Connection], None], ...], ...] = (
    (
        """CREATE TABLE agents (
            agent_id TEXT PRIMARY KEY,
            project TEXT NOT NULL,
            kind TEXT NOT NULL CHECK (kind IN ('member', 'person')),
            display_name TEXT NOT NULL,
            role TEXT,
            folder TEXT,
            registry_key TEXT,
            cast_at REAL,
            retired INTEGER NOT NULL DEFAULT 0,
            retired_at REAL,
            first_seen_at REAL NOT NULL
        )""",
        "CREATE INDEX agents_by_project ON agents (project)",
        "CREATE UNIQUE INDEX one_person_in_a_project ON agents (project) WHERE kind = 'person'",
        """CREATE TABLE earlier_names (
            agent_id TEXT NOT NULL REFERENCES agents,
            name TEXT NOT NULL,
            held_until REAL,
            PRIMARY KEY (agent_id, name)
        )""",
        """CREATE TABLE controller_registrations (
            process TEXT NOT NULL,
            controller TEXT NOT NULL,
            kind TEXT NOT NULL CHECK (kind IN ('run', 'program')),
            agent_id TEXT NOT NULL REFERENCES agents,
            since REAL NOT NULL,
            takes_waiting INTEGER NOT NULL,
            PRIMARY KEY (process, controller)
        )""",
        """CREATE TABLE signal_queue (
            signal_id INTEGER PRIMARY KEY AUTOINCREMENT,
            from_agent_id TEXT NOT NULL REFERENCES agents,
            to_agent_id TEXT NOT NULL REFERENCES agents,
            body TEXT NOT NULL,
            state TEXT NOT NULL CHECK (
                state IN ('waiting', 'sending', 'sent', 'delivered', 'unknown', 'withdrawn', 'expired')
            ),
            created_at REAL NOT NULL,
            expires_at REAL NOT NULL,
            controller TEXT,
            process TEXT,
            claimed_at REAL,
            sent_text TEXT,
            receipt TEXT UNIQUE
        )""",
        "CREATE INDEX signals_by_state ON signal_queue (state, to_agent_id)",
        """CREATE TABLE runs (
            run_key TEXT PRIMARY KEY,
            project TEXT NOT NULL,
            session_id TEXT,
            instance_id TEXT NOT NULL,
            agent_id TEXT REFERENCES agents,
            label TEXT NOT NULL,
            status TEXT NOT NULL,
            model TEXT,
            started_at REAL NOT NULL,
            last_active_at REAL NOT NULL,
            seconds REAL NOT NULL,
            tool_calls INTEGER NOT NULL,
            tokens INTEGER,
            credits REAL
        )""",
        "CREATE INDEX runs_by_agent ON runs (agent_id, started_at)",
    ),
    (
        # One sidecar serves all terminals, so rows no longer belong to a process.
        "DROP TABLE controller_registrations",
        """CREATE TABLE controller_registrations (
            controller TEXT PRIMARY KEY,
            kind TEXT NOT NULL CHECK (kind IN ('run', 'program')),
            agent_id TEXT NOT NULL REFERENCES agents,
            since REAL NOT NULL,
            takes_waiting INTEGER NOT NULL,
            work_tree TEXT,
            task TEXT
        )""",
        "ALTER TABLE signal_queue RENAME TO old_signal_queue",
        """CREATE TABLE signal_queue (
            signal_id INTEGER PRIMARY KEY AUTOINCREMENT,
            from_agent_id TEXT NOT NULL REFERENCES agents,
            to_agent_id TEXT NOT NULL REFERENCES agents,
            body TEXT NOT NULL,
            state TEXT NOT NULL CHECK (
                state IN ('waiting', 'sending', 'sent', 'delivered', 'unknown', 'withdrawn', 'expired')
            ),
            created_at REAL NOT NULL,
            expires_at REAL NOT NULL,
            controller TEXT,
            claimed_at REAL,
            sent_text TEXT,
            receipt TEXT UNIQUE,
            aim TEXT NOT NULL DEFAULT 'agent' CHECK (aim IN ('run', 'agent', 'nextRun')),
            work_tree TEXT,
            task TEXT,
            note TEXT
        )""",
        """INSERT INTO signal_queue
            SELECT signal_id, from_agent_id, to_agent_id, body, state, created_at, expires_at, controller, claimed_at,
                sent_text, receipt, 'agent', NULL, NULL, NULL
            FROM old_signal_queue""",
        "DROP TABLE old_signal_queue",
        "CREATE INDEX signals_by_state ON signal_queue (state, to_agent_id)",
        """CREATE TABLE logs (
            path BLOB PRIMARY KEY,
            read_as TEXT NOT NULL DEFAULT '',
            stale INTEGER NOT NULL DEFAULT 1,
            project TEXT  -- if the person has filed it
        )""",
        """CREATE TABLE projects (
            path TEXT PRIMARY KEY,
            origin TEXT,  -- its repository's first commit, and its folder in there
            goes_to TEXT,  -- for a path that is gone
            last_stray INTEGER NOT NULL DEFAULT 0  -- the last stray session that it was asked about
        )""",
        """CREATE TABLE sessions (
            session_id TEXT PRIMARY KEY,
            project TEXT NOT NULL,
            log BLOB,
            title TEXT,
            branch TEXT,
            folder TEXT,
            top TEXT,
            head_commit TEXT,
            stray INTEGER NOT NULL DEFAULT 0,  -- its folder is gone, and we know of no project for it
            started_at REAL NOT NULL,
            last_event_at REAL NOT NULL,
            partial INTEGER NOT NULL DEFAULT 0,
            ended INTEGER NOT NULL DEFAULT 0  -- after that event; a crash's only trace is a lock, which Copilot deletes
        )""",
        """CREATE TABLE turns (
            turn_key TEXT NOT NULL,
            session_id TEXT NOT NULL,
            copied INTEGER NOT NULL,  -- from the session that it was forked from
            PRIMARY KEY (turn_key, session_id)
        ) WITHOUT ROWID""",
        "CREATE TABLE files (run_key TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (run_key, path)) WITHOUT ROWID",
        "ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'run' CHECK (kind IN ('run', 'main', 'unattributed'))",
        "ALTER TABLE runs ADD COLUMN who TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE runs ADD COLUMN task TEXT",
        "ALTER TABLE runs ADD COLUMN rewound INTEGER NOT NULL DEFAULT 0",
        # Format 1 does not record this, so the session in which a run began may still claim it.
        "ALTER TABLE runs ADD COLUMN copied INTEGER NOT NULL DEFAULT 1",
        # A key had the session in it, so a fork's copy of a run was stored again.
        """DELETE FROM runs WHERE rowid IN (
            SELECT id FROM (
                SELECT rowid AS id, row_number() OVER (
                    PARTITION BY instance_id, started_at ORDER BY tool_calls DESC, credits DESC, tokens DESC, rowid
                ) AS place FROM runs WHERE run_key != instance_id AND started_at > 0
            ) WHERE place > 1
        )""",
        """UPDATE runs SET
            run_key = iif(
                run_key = instance_id OR started_at = 0,
                run_key,
                instance_id || '/' || CAST(round(started_at * 1000) AS INTEGER)
            ),
            session_id = coalesce(session_id, ''),
            who = coalesce(agent_id, 'label:' || label)""",
        """CREATE TABLE spending (
            run_key TEXT NOT NULL,
            session_id TEXT NOT NULL,
            turn_key TEXT NOT NULL,
            project TEXT NOT NULL,
            who TEXT NOT NULL,  -- an agent's UUID, or a kind and a name
            model TEXT,
            at REAL NOT NULL,
            runs INTEGER NOT NULL,
            tokens INTEGER NOT NULL,
            nano_credits INTEGER NOT NULL,
            milli_premium INTEGER NOT NULL,
            rewound INTEGER NOT NULL
        )""",
        """INSERT INTO spending SELECT run_key, session_id, '', project, who, model, started_at, 1, coalesce(tokens, 0),
            CAST(round(coalesce(credits, 0) * 1e9) AS INTEGER), 0, 0 FROM runs""",
        """INSERT INTO sessions (session_id, project, started_at, last_event_at)
            SELECT session_id, project, min(started_at), max(last_active_at) FROM runs GROUP BY session_id""",
        "CREATE INDEX sessions_by_log ON sessions (log)",
        "CREATE INDEX partial_sessions ON sessions (session_id) WHERE partial",
        "CREATE INDEX runs_by_session ON runs (session_id)",
        "CREATE INDEX runs_by_cost ON runs (credits, tokens, project, started_at) WHERE kind = 'run'",
        "CREATE INDEX runs_by_who ON runs (who, status, seconds, started_at, tool_calls, project)",
        "CREATE INDEX spending_by_run ON spending (run_key)",
        "CREATE INDEX spending_by_session ON spending (session_id)",
        """CREATE INDEX spending_by_time
            ON spending (at, project, who, model, runs, tokens, nano_credits, milli_premium)""",
        "CREATE INDEX spending_by_who ON spending (who, at, project, runs, tokens, nano_credits, milli_premium)",
    ),
    (
        # The `packing` module has the encoding of these two columns.
        "ALTER TABLE runs ADD COLUMN activity BLOB",
        "ALTER TABLE spending ADD COLUMN calls BLOB",
        # The interval, with both ends inclusive, within which the times of a row's usage are estimated. NULL if exact.
        "ALTER TABLE spending ADD COLUMN estimated_from REAL",
        "ALTER TABLE spending ADD COLUMN estimated_until REAL",
        # A row of format 2 has only the sum of its 900-second slot. One of format 1 has the sum of its whole run.
        """UPDATE spending SET estimated_from = CAST(at / 900 AS INTEGER) * 900, estimated_until = max(
        CAST(at / 900 AS INTEGER) * 900 + 899.999,
        iif(turn_key = '', coalesce((SELECT last_active_at FROM runs WHERE runs.run_key = spending.run_key), 0), 0)
    ) WHERE tokens OR nano_credits OR milli_premium""",
        """CREATE INDEX estimated_spending ON spending (estimated_until, estimated_from)
        WHERE estimated_until IS NOT NULL""",
        "UPDATE logs SET stale = 1 WHERE read_as != 'gone'",
        """CREATE TABLE store_state (
            store_id TEXT NOT NULL,  -- tells the backups of this store from those of an earlier one
            created_at REAL NOT NULL,
            needs_vacuum INTEGER NOT NULL  -- unused space in the file may hold erased text
        )""",
        """INSERT INTO store_state SELECT
            lower(hex(randomblob(4))), (julianday('now') - julianday('1970-01-01')) * 86400, user_version > 0
            FROM pragma_user_version""",
        "ALTER TABLE projects ADD COLUMN clone_time INTEGER",
        """CREATE TABLE moved_rows (
            kind TEXT NOT NULL,
            row_key NOT NULL,
            home TEXT NOT NULL,  -- the path that the row belonged to before a takeover
            PRIMARY KEY (kind, row_key)
        ) WITHOUT ROWID""",
        """CREATE TABLE agent_snapshots (
            snapshot_id INTEGER PRIMARY KEY,
            project TEXT NOT NULL,
            agent_id TEXT NOT NULL,
            current_id TEXT NOT NULL,  -- differs from agent_id after a merge
            record TEXT NOT NULL,  -- JSON
            UNIQUE (agent_id, project)
        )""",
        "CREATE INDEX sessions_by_project_nocase ON sessions (project COLLATE NOCASE)",
        merge_path_variants,
        # Version 0.1.0 kept the text of a withdrawn message.
        "UPDATE signal_queue SET body = '', sent_text = NULL WHERE state = 'withdrawn'",
        "ALTER TABLE signal_queue ADD COLUMN verbatim_file TEXT",
        """UPDATE signal_queue SET verbatim_file = save_verbatim_text(body)
            WHERE state IN ('waiting', 'sending', 'sent', 'unknown')
            AND expires_at > CAST(strftime('%s', 'now') AS REAL)""",
        """UPDATE signal_queue SET
            sent_text = substr(sent_text, 1, length(sent_text) - length(body)) || mask_secrets(body),
            body = mask_secrets(body), task = mask_secrets(task), note = mask_secrets(note)""",
        "UPDATE controller_registrations SET task = mask_secrets(task)",
        "UPDATE sessions SET title = mask_secrets(title) WHERE title IS NOT NULL",
        "UPDATE runs SET task = mask_secrets(task) WHERE task IS NOT NULL",
    ),
)
