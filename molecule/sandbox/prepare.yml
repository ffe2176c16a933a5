---
- name: Give the bench an image, since it can't pull one
  hosts: benches
  gather_facts: false
  tasks:
    - name: Import busybox
      ansible.builtin.command: lab-import-busybox
      changed_when: true
