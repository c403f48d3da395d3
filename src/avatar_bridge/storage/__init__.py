"""The store: one SQLite file with the agents, their messages, the history and the projects.

`migrations` describes the tables, `database` opens the file and runs transactions, and `async_store` does so off the
event loop. The subpackages hold the queries. `project_merging` and `verbatim_messages` are at this level because
migrations use them.
"""
