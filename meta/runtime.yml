---
requires_ansible: ">=2.22.0"
action_groups:
  confine:
    - cdi_resolve
    - docker_gpu_sandbox
    - docker_gpu_sandbox_exec
    - gpu_sandbox_host_setup
    - lease
    - lease_confine_setup
    - lease_info
