---
# Ansible ends a roll-out when all of a batch fails. Hosts that are dropped here don't count towards that.
- name: Set unreachable benches aside
  hosts: all
  gather_facts: false
  tasks:
    - name: Reach each bench
      ansible.builtin.ping:
      when: benchlease_batch is defined

- name: Give each bench its leases and sandboxes
  hosts: all
  serial: "{{ benchlease_batch | default('100%') }}"
  gather_facts: false
  roles:
    - benchlease.confine.lease_confine
  tasks:
    - name: Make the host fit for its sandboxes
      ansible.builtin.include_role:
        name: benchlease.confine.gpu_sandbox_host
      vars:
        local_devices: >-
          {{ benchlease_sandboxes | rejectattr('docker_host', 'defined') | selectattr('cdi_devices', 'defined')
             | map(attribute='cdi_devices') | flatten }}
        gpu_sandbox_host_cdi: "{{ hostvars[inventory_hostname].gpu_sandbox_host_cdi | default(local_devices | length > 0) }}"
      when: benchlease_sandboxes | default([]) | length > 0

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
