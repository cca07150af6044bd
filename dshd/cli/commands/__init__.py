"""The subcommands.

Help and shell completion import all of these, so each loads what is heavy, such as the wire types,
only where it needs that. The commands that must be quick speak plain JSON through `Connection`.
"""
