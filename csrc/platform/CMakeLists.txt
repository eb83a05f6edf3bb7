target_sources(roofbench_core PRIVATE affinity.c caches.c isa.c pool.c)
