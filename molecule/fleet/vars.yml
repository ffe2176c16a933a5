---
bench_count: 3
benchlease_batch: 2
