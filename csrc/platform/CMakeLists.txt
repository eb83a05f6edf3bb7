target_sources(roofbench_core PRIVATE affinity.c)
target_sources(roofbench_core PRIVATE isa.c pool.c)
