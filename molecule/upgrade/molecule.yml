---
# From another release under a live lease, and then off the bench.
scenario:
  test_sequence: [destroy, create, prepare, check, converge, idempotence, verify, destroy]
