"""The parts of tools that run in the sandbox, on its Python, which may be as old as 3.10.

Of dshd they import only one another, and the few modules that `in_sandbox.py` sends with them.
"""
