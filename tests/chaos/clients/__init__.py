"""The clients of a chaos run. They use the public client, and write down all that they see.

Each kind has `declare()`, which returns the loops that receive, and `writers()`, which act until the end.
"""
