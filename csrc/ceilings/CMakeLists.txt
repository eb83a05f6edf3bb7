# Each architecture's kernels are empty on the other.
target_sources(roofbench_core PRIVATE dispatch.c core_sensor.c team.c tiles.c
  aarch64/neon.c x86_64/sse2.c x86_64/avx2.c x86_64/avx512.c x86_64/amx.c)
