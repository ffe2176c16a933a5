---
- name: Take off each bench what site put there
  hosts: all
  gather_facts: false
  tasks:
    # First, since they may hold leases.
    - name: Remove the sandboxes
      benchlease.confine.docker_gpu_sandbox:
        name: "{{ item }}"
        state: absent
      module_defaults:
        benchlease.confine.docker_gpu_sandbox: "{{ benchlease_sandboxes[index] }}"
      become: true
      loop: "{{ benchlease_sandboxes | default([]) | map(attribute='name') | list }}"
      loop_control:
        index_var: index

    # By the modules, since the inventory's lease_confine_state and its kin mustn't count here.
    - name: Remove the leases
      benchlease.confine.lease_confine_setup:
        state: absent
        force: "{{ lease_confine_force | default(false) }}"
      become: true

    - name: Switch CDI back
      benchlease.confine.gpu_sandbox_host_setup:
        state: absent
        may_stop_containers: "{{ gpu_sandbox_host_may_stop_containers | default(omit) }}"
        daemon_config: "{{ gpu_sandbox_host_daemon_config | default(omit) }}"
      become: true
