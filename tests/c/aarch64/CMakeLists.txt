# Block timing on AArch64. A cross build boots a real kernel, since qemu-user has neither ptrace nor seccomp.
set(programs test_blocks test_sandbox test_known_answers)
add_library(block_fixture STATIC compiled.c fixture.c)
set_source_files_properties(compiled.c PROPERTIES
  COMPILE_OPTIONS "-O3;-fno-stack-protector;-fno-sanitize=all;-mbranch-protection=none")
target_link_libraries(block_fixture PUBLIC roofbench_blocks roofbench_warnings)
foreach(name ${programs})
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE block_fixture)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:roofbench-runner>)
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME test_blocks COMMAND test_blocks)
  add_test(NAME test_sandbox COMMAND test_sandbox)
  return()
endif()

add_executable(init init.c)
target_link_libraries(init PRIVATE roofbench_warnings)

function(roofbench_boot_test name kernel cpu)
  set(files init roofbench-runner ${programs} ${ARGN})
  list(TRANSFORM files REPLACE "(.+)" "$<TARGET_FILE:\\1>")
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/boot ${ROOFBENCH_KERNELS}/${kernel} ${cpu} ${files})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endfunction()

# An emulated core runs at 1 GHz, so 8 MHz is as coarse as 24 MHz beside a core of 3 GHz.
roofbench_boot_test(boot_4k_pages linux-image-arm64 cortex-a72,cntfrq=8000000
  test_calls test_ceilings test_classify test_estimator test_gate test_tracer roofbench-tracer)
roofbench_boot_test(boot_16k_pages_with_sve linux-image-arm64-16k max,pauth-impdef=on,lpa2=off,cntfrq=1000000000
  test_ceilings)
