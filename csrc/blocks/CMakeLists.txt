add_library(roofbench_blocks STATIC
  bench.c calibrate.c child.c docket.c footprint.c known_blocks.c lulls.c measure.c pages.c plan.c rounds.c routines.c tally.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_sources(roofbench_blocks PRIVATE
    aarch64/copies.c aarch64/registers.c aarch64/routines.c aarch64/state.c)
else()
  target_sources(roofbench_blocks PRIVATE x86_64/registers.c x86_64/routines.c x86_64/state.c)
endif()
target_compile_definitions(roofbench_blocks PUBLIC _GNU_SOURCE)
target_link_libraries(roofbench_blocks PUBLIC roofbench_core PRIVATE roofbench_warnings)

add_executable(roofbench-monitor monitor.c turns.c)
target_link_libraries(roofbench-monitor PRIVATE roofbench_blocks roofbench_warnings)

# No C library, no relocations, and no vector registers, which belong to the block.
add_executable(roofbench-runner runner.c)
target_include_directories(roofbench-runner PRIVATE ..)
target_compile_options(roofbench-runner PRIVATE
  -O2 -ffreestanding -fno-stack-protector -fno-sanitize=all -mgeneral-regs-only)
target_link_options(roofbench-runner PRIVATE -nostdlib -static-pie -fno-sanitize=all)
target_link_libraries(roofbench-runner PRIVATE roofbench_warnings)

if(SKBUILD)
  install(TARGETS roofbench-monitor roofbench-runner DESTINATION roofbench/_native)
endif()
