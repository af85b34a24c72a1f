# Each test_*.py drives real processes of the covey tool.
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
if(NOT TARGET covey_python)
  list(FILTER scripts EXCLUDE REGEX "/test_python_[a-z_]+\\.py$")
endif()
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM module)
  string(REPLACE "test_" "system." name ${module})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS system
                       ENVIRONMENT "COVEY=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/covey")
endforeach()

# With default visibility, as a user's plug-in has.
add_library(probe_plugin MODULE support/probe_plugin.cpp)
target_include_directories(probe_plugin PRIVATE ${PROJECT_SOURCE_DIR}/lib/include)
set_target_properties(probe_plugin PROPERTIES PREFIX "" OUTPUT_NAME probe CXX_VISIBILITY_PRESET default
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/probe)
# The stamp of the plug-in interface must survive this, though nothing refers to it.
target_link_options(probe_plugin PRIVATE LINKER:--gc-sections)
covey_warnings(probe_plugin)

add_executable(history_client support/history_client.cpp)
target_link_libraries(history_client PRIVATE covey::group)
target_compile_options(history_client PRIVATE -O0)
covey_warnings(history_client)
