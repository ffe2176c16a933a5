---
lease_confine_max_duration: 8h
