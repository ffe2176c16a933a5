---
- name: Install another release, take a lease, and start a rogue
  hosts: benches
  gather_facts: false
  tasks:
    - name: Give the bench a copy of the code that differs in its helper and its guard
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab.releases, "{{ inventory_hostname }}"]
        chdir: "{{ playbook_dir }}/../.."
      delegate_to: localhost
      register: other
      changed_when: true

    - name: Install that, and take a lease
      ansible.builtin.shell: |
        set -e
        echo '{{ {"users": lease_confine_users, "targets": lease_confine_targets} | to_json }}' >bench.json
        {{ other.stdout }} confine install --config bench.json
        runuser -u alice -- benchlease acquire kv260 --purpose 'before the upgrade' --token-file /home/alice/token
      changed_when: true

    - name: Start the rogue
      ansible.builtin.command:
        argv:
          - systemd-run
          - --unit=rogue
          - --expand-environment=no
          - --property=StandardOutput=file:/run/rogue
          - nice
          - sh
          - -c
          - n=0; trap 'echo opened $n times; exit' TERM; while :; do true 2>&- </dev/lab/kv260 && n=$((n + 1)); done
      changed_when: true
