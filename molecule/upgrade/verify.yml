---
- name: Check the upgrade
  hosts: benches
  gather_facts: false
  tasks:
    - name: The helper is of this release
      ansible.builtin.shell: "! grep -r 'Another release' $(grep -o '/usr/lib/benchlease/[0-9a-f]*' /usr/lib/benchlease/helper)"
      changed_when: false

    - name: The lease stands, with its history
      ansible.builtin.command: runuser -u alice -- benchlease run --token-file /home/alice/token -- benchlease log
      register: history
      changed_when: false
      failed_when: "'before the upgrade' not in history.stdout"

    - name: Stop the rogue
      ansible.builtin.systemd_service: {name: rogue, state: stopped}

    - name: It never got in
      ansible.builtin.command: cat /run/rogue
      register: rogue
      changed_when: false
      failed_when: rogue.stdout != "opened 0 times"

    - name: An admin of the new configuration ends the lease
      ansible.builtin.command: runuser -u bob -- benchlease release kv260 --force
      changed_when: true

- name: Remove it all
  ansible.builtin.import_playbook: benchlease.confine.teardown

- name: Check the removal
  hosts: benches
  gather_facts: false
  tasks:
    - name: Nothing of it is left
      ansible.builtin.command: find /etc /usr /var/lib /run /sys/fs/bpf -xdev -name '*benchlease*'
      register: left
      changed_when: false
      failed_when: left.stdout != ""
