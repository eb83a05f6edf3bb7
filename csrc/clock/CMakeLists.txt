target_sources(roofbench_core PRIVATE contention.c estimator.c)
