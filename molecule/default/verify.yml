---
- name: Use a lease
  hosts: benches
  gather_facts: false
  tasks:
    - name: Take the board as alice
      ansible.builtin.command: runuser -u alice -- benchlease acquire kv260
      register: token
      changed_when: true

    - name: It opens inside her lease
      ansible.builtin.command: runuser -u alice -- benchlease run -- head -c 1 /dev/lab/kv260
      environment:
        BENCHLEASE_TOKEN: "{{ token.stdout }}"
      changed_when: false

    - name: It is closed even to root outside it
      ansible.builtin.command: head -c 1 /dev/lab/kv260
      register: outsider
      changed_when: false
      failed_when: "'Operation not permitted' not in outsider.stderr"

    - name: Give it back
      ansible.builtin.command: runuser -u alice -- benchlease release kv260 --force
      changed_when: true
