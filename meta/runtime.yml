---
requires_ansible: ">=2.18.0"
action_groups:
  confine:
    - cdi_resolve
    - docker_gpu_sandbox
    - lease_confine_setup
