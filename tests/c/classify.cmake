# Every classification kernel against the scalar one: through SIMDe, and under qemu-user.
find_package(Threads REQUIRED)
set(csrc ${PROJECT_SOURCE_DIR}/csrc)

function(roofbench_skipped_test name reason)
  add_test(NAME ${name} COMMAND sh -c "echo '${reason}'; exit 77")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
  message(STATUS "${name} will be skipped: ${reason}")
endfunction()

find_path(SIMDE_INCLUDE simde/x86/avx512.h)
if(SIMDE_INCLUDE)
  add_executable(test_classify_simde_avx512 test_classify.c simde_avx512.c ${csrc}/classify/batch.c
    ${csrc}/classify/scalar.c ${csrc}/platform/affinity.c ${csrc}/platform/caches.c
    ${csrc}/platform/isa.c ${csrc}/platform/pool.c)
  target_include_directories(test_classify_simde_avx512 PRIVATE ${csrc})
  target_include_directories(test_classify_simde_avx512 SYSTEM PRIVATE ${SIMDE_INCLUDE})
  target_compile_definitions(test_classify_simde_avx512 PRIVATE _GNU_SOURCE EMULATED_ISA=RB_ISA_AVX512)
  target_compile_options(test_classify_simde_avx512 PRIVATE -ffp-contract=off -Wno-psabi -O1)
  target_link_libraries(test_classify_simde_avx512 PRIVATE Threads::Threads m roofbench_warnings)
  add_test(NAME test_classify_simde_avx512 COMMAND test_classify_simde_avx512)
else()
  roofbench_skipped_test(test_classify_simde_avx512 "SIMDe (libsimde-dev) is not installed")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A CPU without AVX, and one that has AVX2 but whose system does not save the wide registers.
  find_program(QEMU_X86_64 qemu-x86_64)
  if(QEMU_X86_64 AND NOT CMAKE_C_FLAGS MATCHES "sanitize")
    add_test(NAME test_classify_no_avx COMMAND ${QEMU_X86_64} -cpu Nehalem $<TARGET_FILE:test_classify> scalar)
    add_test(NAME test_classify_no_xsave COMMAND ${QEMU_X86_64} -cpu max,-xsave $<TARGET_FILE:test_classify> scalar)
  else()
    roofbench_skipped_test(test_classify_no_avx "it needs qemu-user, and a build without sanitizers")
  endif()
endif()
