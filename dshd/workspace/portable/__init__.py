"""Snapshots of a folder, by the same code on the host and in the sandbox.

These modules are sent to the sandbox as text, so they use only the standard library and each other.
They block: the daemon calls them in threads.
"""
