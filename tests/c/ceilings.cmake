# The ceiling kernels natively, on a CPU without AVX, and the build for an architecture that has none.
roofbench_c_test(test_ceilings)

if(QEMU_X86_64 AND NOT CMAKE_C_FLAGS MATCHES "sanitize")
  add_test(NAME test_ceilings_no_avx COMMAND ${QEMU_X86_64} -cpu Nehalem $<TARGET_FILE:test_ceilings> scalar)
else()
  roofbench_skipped_test(test_ceilings_no_avx "it needs x86-64, qemu-user, and a build without sanitizers")
endif()

if(QEMU_AARCH64 AND AARCH64_CC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${csrc}/ceilings/*.c)
  list(APPEND sources ${csrc}/clock/contention.c ${csrc}/clock/estimator.c ${csrc}/platform/affinity.c
    ${csrc}/platform/isa.c)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${csrc}/ceilings/*.h ${csrc}/clock/*.h ${csrc}/platform/*.h)
  list(APPEND sources ${CMAKE_CURRENT_SOURCE_DIR}/test_ceilings.c)
  add_custom_command(OUTPUT test_ceilings_aarch64 DEPENDS ${sources} ${headers} COMMAND_EXPAND_LISTS
    COMMAND ${AARCH64_CC} -std=c11 -O1 -D_GNU_SOURCE -static -pthread -I${csrc}
      "$<TARGET_PROPERTY:roofbench_warnings,INTERFACE_COMPILE_OPTIONS>" ${sources} -lm -o test_ceilings_aarch64)
  add_custom_target(aarch64_ceilings ALL DEPENDS test_ceilings_aarch64)
  add_test(NAME test_ceilings_qemu_arm COMMAND ${QEMU_AARCH64} ${CMAKE_CURRENT_BINARY_DIR}/test_ceilings_aarch64 none)
else()
  roofbench_skipped_test(test_ceilings_qemu_arm "it needs x86-64, qemu-user and gcc-aarch64-linux-gnu")
endif()
