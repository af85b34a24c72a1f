find_package(doctest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_library(covey_test_main STATIC support/main.cpp)
target_link_libraries(covey_test_main PUBLIC doctest::doctest)
target_include_directories(covey_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(covey_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                                  DOCTEST_CONFIG_USE_STD_HEADERS)
# Tests spend their time in the libraries, so optimising them would only slow the build.
target_compile_options(covey_test_main PUBLIC -O0)

# covey_test(NAME [USES targets] [LABELS labels] [SECOND_RUN patterns]): the current folder's sources as test_NAME.
# The label "threads" also runs it under ThreadSanitizer. A suite that is slow under the sanitizers
# runs the files that match SECOND_RUN as a test of their own, NAME_2.
function(covey_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SECOND_RUN" "USES;LABELS")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE covey_test_main ${arg_USES})
  covey_warnings(test_${name})
  if(arg_SECOND_RUN)
    add_test(NAME ${name} COMMAND test_${name} --source-file-exclude=${arg_SECOND_RUN})
    add_test(NAME ${name}_2 COMMAND test_${name} --source-file=${arg_SECOND_RUN})
    set_tests_properties(${name}_2 PROPERTIES TIMEOUT 600 LABELS "${arg_LABELS}")
  else()
    add_test(NAME ${name} COMMAND test_${name})
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS "${arg_LABELS}")
  if("threads" IN_LIST arg_LABELS)
    add_dependencies(threaded_tests test_${name})
  endif()
endfunction()
add_custom_target(threaded_tests)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
