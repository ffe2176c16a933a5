---
- name: Look at the sandbox
  hosts: benches
  gather_facts: false
  tasks:
    - name: The sandbox's workload runs with the spec's group and no capability
      ansible.builtin.command: docker exec trainer sh -c 'cat /proc/$(pidof sleep)/status'
      register: workload
      changed_when: false
      failed_when: workload.stdout is not search('(?s)^Name:.sleep.*Groups:.44 65534.*CapBnd:.0{16}')

    - name: Its device opens, and what no rule names doesn't
      benchlease.confine.docker_gpu_sandbox_exec:
        name: trainer
        command: head -c 1 /dev/gpu0 /sys/class/net/lo/address
      register: opened
      failed_when: "opened.stderr != 'head: /sys/class/net/lo/address: Permission denied'"
