---
- name: Give each bench its leases and sandboxes
  hosts: all
  gather_facts: false
  roles:
    - benchlease.confine.lease_confine
  tasks:
    # The loop is over names, because a failed item is printed whole, and `env` may hold secrets.
    - name: Converge the sandboxes
      benchlease.confine.docker_gpu_sandbox:
        name: "{{ item }}"
      module_defaults:
        benchlease.confine.docker_gpu_sandbox: "{{ benchlease_sandboxes[index] }}"
      become: true
      loop: "{{ benchlease_sandboxes | default([]) | map(attribute='name') | list }}"
      loop_control:
        index_var: index
