find_package(Threads REQUIRED)

add_library(roofbench_warnings INTERFACE)
target_compile_options(roofbench_warnings INTERFACE
  -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $<$<BOOL:${ROOFBENCH_WERROR}>:-Werror>)

add_library(roofbench_core STATIC)
target_include_directories(roofbench_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# Without the switch, Linux builds what macOS builds, and glibc hides the calls that only it has.
target_compile_definitions(roofbench_core
  PUBLIC RB_TIMING=$<BOOL:${ROOFBENCH_TIMING}> PRIVATE $<$<BOOL:${ROOFBENCH_TIMING}>:_GNU_SOURCE>)
# Contracting a*b+c into an FMA would give different bits on different kernels.
target_compile_options(roofbench_core PRIVATE -ffp-contract=off)
target_link_libraries(roofbench_core PUBLIC Threads::Threads m PRIVATE roofbench_warnings)

add_subdirectory(platform)
add_subdirectory(clock)
add_subdirectory(classify)
add_subdirectory(chakra)
add_subdirectory(kineto)
if(ROOFBENCH_TIMING)
  add_subdirectory(blocks)
  add_subdirectory(calls)
  add_subdirectory(ceilings)
  add_subdirectory(sampling)
else()
  target_sources(roofbench_core PRIVATE calls/unsupported.c ceilings/unsupported.c)
endif()
