target_sources(roofbench_core PRIVATE wire.c records.c scan.c write.c graph.c bypass.c stalls.c)
