# Each test_*.py drives real processes of the covey tool.
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM module)
  string(REPLACE "test_" "system." name ${module})
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m unittest -v ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS system
                       ENVIRONMENT "COVEY=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/covey")
endforeach()
