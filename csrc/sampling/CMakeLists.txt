add_executable(roofbench-tracer channel.c events.c procfs.c program.c sampler.c stops.c tracer.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_sources(roofbench-tracer PRIVATE aarch64/unsupported.c)
else()
  target_sources(roofbench-tracer PRIVATE
    x86_64/copies.c x86_64/counters.c x86_64/eviction.c x86_64/inject.c x86_64/install.c x86_64/repair.c)
endif()
target_include_directories(roofbench-tracer PRIVATE ..)
target_compile_definitions(roofbench-tracer PRIVATE _GNU_SOURCE)
target_link_libraries(roofbench-tracer PRIVATE m roofbench_warnings)

if(SKBUILD)
  install(TARGETS roofbench-tracer DESTINATION roofbench/_native)
endif()
