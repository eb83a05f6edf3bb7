target_sources(roofbench_core PRIVATE events.c nesting.c texts.c)
