---
- name: Lease by tag until the fleet has no more
  hosts: localhost
  gather_facts: false
  vars:
    ssh_config: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/ssh_config"
    ssh_options: "{{ groups.benches | map('extract', hostvars, 'ansible_ssh_common_args') }}"
  environment:
    BENCHLEASE_SSH: ssh -F {{ ssh_config }} -l alice
  tasks:
    - name: Let plain ssh reach the benches
      ansible.builtin.copy:
        content: "{{ ssh_options | map('replace', '-F', 'Include') | join('\n') }}"
        dest: "{{ ssh_config }}"
        mode: "0600"

    - name: Ask four times
      benchlease.confine.lease:
        hosts: "{{ groups.benches }}"
        tag: zynqmp
      loop: [1, 2, 3, 4]
      register: boards
      failed_when: false

    - name: Each bench gave one, and the fourth was refused
      ansible.builtin.assert:
        that:
          - boards.results[:3] | map(attribute='host') | sort == groups.benches | sort
          - boards.results[3].code == "busy"

- name: Look at the fleet
  ansible.builtin.import_playbook: benchlease.confine.status

- name: Check what it found
  hosts: benches
  gather_facts: false
  tasks:
    - name: The kernel enforces alice's lease
      ansible.builtin.assert:
        that:
          - benchlease_info.mode == "kernel"
          - benchlease_info.leases | map(attribute='user') == ['alice']
