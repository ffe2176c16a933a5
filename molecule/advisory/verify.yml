---
- name: Use an advisory lease
  hosts: benches
  gather_facts: false
  tasks:
    - name: Take the board, and be told that nothing enforces it
      benchlease.confine.lease:
        targets: [kv260]
      register: board
      failed_when: board.mode != "advisory"

    - name: Another lease is refused
      ansible.builtin.command: runuser -u alice -- benchlease run kv260 -- true
      register: second
      changed_when: false
      failed_when: second.rc != 75

    - name: A program that takes no lease gets in
      ansible.builtin.command: runuser -u alice -- head -c 1 /dev/lab/kv260
      changed_when: false
