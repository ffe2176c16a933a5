"""A container confined to its CDI devices.

The supervisor and a visit run inside it, on `grants`, `identity`, `inspection`, `rules`, `ruleset` and `workload`. The
rest runs outside. The two sides meet only in `plan`.
"""
