target_sources(roofbench_core PRIVATE caches.c meter.c native.c visit.c ${CMAKE_SYSTEM_PROCESSOR}.c)
