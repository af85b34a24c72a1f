# With AddressSanitizer these are libFuzzer programs, and each test is a short run from a fixed seed.
# For a long run: build-asan/bin/fuzz_NAME -dict=tests/fuzz/words.dict NEW_FOLDER tests/fuzz/seeds/NAME
# In any other build they replay the files that they are given, and each test replays the seeds.
if(COVEY_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(libfuzzer ON)
  target_compile_options(covey_config PRIVATE -fsanitize=fuzzer-no-link)
  # Tracing comparisons too would slow every simulation in this build.
  foreach(module stack protocols)
    target_compile_options(covey_${module} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  endforeach()
endif()
add_custom_target(fuzzers)

function(covey_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.cpp)
  add_dependencies(fuzzers fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  covey_warnings(fuzz_${name})
  file(GLOB arguments CONFIGURE_DEPENDS seeds/${name}/*)
  if(libfuzzer)
    target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    list(JOIN arguments "," seeds)
    set(arguments -seed=1 -runs=${runs} -max_total_time=45 -max_len=1024 -len_control=0
                  -timeout=60 -malloc_limit_mb=160 -rss_limit_mb=2048 -verbosity=0 -print_funcs=0
                  -print_final_stats=1 -seed_inputs=${seeds}
                  -dict=${CMAKE_CURRENT_SOURCE_DIR}/words.dict)
  else()
    target_sources(fuzz_${name} PRIVATE replay.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
  add_test(NAME fuzz.${name} COMMAND fuzz_${name} ${arguments})
  set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 600 LABELS fuzz)
endfunction()

covey_fuzzer(frames 300 covey_channel covey_simulated)
# Any 32 bytes make a key.
target_compile_definitions(fuzz_frames PRIVATE COVEY_FUZZ_KEY="${CMAKE_CURRENT_SOURCE_DIR}/words.dict")
covey_fuzzer(stack_string 10000 covey_channel)
covey_fuzzer(stack_xml 10000 covey_channel)
covey_fuzzer(properties 10000 covey_config)
