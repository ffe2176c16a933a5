---
- name: End the scenario's lab benches
  hosts: localhost
  gather_facts: false
  vars_files: [benches.yml]
  tasks:
    - name: End them
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, down, "{{ item }}"]
        chdir: "{{ playbook_dir }}/../.."
      loop: "{{ bench_names }}"
      changed_when: true
