---
- name: Boot the scenario's lab benches
  hosts: localhost
  gather_facts: false
  vars_files: [benches.yml]
  tasks:
    - name: Boot them
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, up, "{{ item }}"]
        chdir: "{{ playbook_dir }}/../.."
      loop: "{{ bench_names }}"
      register: booted
      changed_when: true

    - name: Hand their inventory to the later steps
      ansible.builtin.copy:
        content: "{{ query('file', *(booted.results | map(attribute='stdout'))) | join('\n') }}"
        dest: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab.ini"
        mode: "0600"
