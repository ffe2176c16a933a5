---
bench_names: >-
  {{ query('sequence', count=bench_count | default(1), format='molecule-' ~ lookup('env', 'MOLECULE_SCENARIO_NAME') ~ '-%d') }}
