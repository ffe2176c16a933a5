---
# A bench where the guard can't be attached.
scenario:
  test_sequence: [destroy, create, prepare, check, converge, idempotence, verify, destroy]
