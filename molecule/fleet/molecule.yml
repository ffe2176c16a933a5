---
# Three benches, rolled out in batches of two.
scenario:
  test_sequence: [destroy, create, check, converge, idempotence, verify, destroy]
