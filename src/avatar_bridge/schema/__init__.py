"""The JSON types of the socket and of `--json`, and the validation of requests.

Class names, field names and enum values are public, and each class docstring becomes a description in
docs/protocol.schema.json. Run `make schema` after a change. Do not use `type X = ...` here: `get_args` cannot see
through it, and Pydantic would add a definition to the schema.
"""
