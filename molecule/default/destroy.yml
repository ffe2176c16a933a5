---
- name: End the lab bench
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, down, molecule]
        chdir: "{{ playbook_dir }}/../.."
      changed_when: true
