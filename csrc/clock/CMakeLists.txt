target_sources(roofbench_core PRIVATE calibration.c contention.c core.c drift.c estimator.c store_queue.c)
if(ROOFBENCH_TIMING)
  target_sources(roofbench_core PRIVATE timestamp.c watch.c)
endif()
