"""The subcommands.

`run`, and those in `approvals`, `changes`, `drive` and `history`, must be quick. They speak plain
JSON through `Connection`, and import wire types only in the branch that needs them.
"""
