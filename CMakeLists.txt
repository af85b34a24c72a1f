cmake_minimum_required(VERSION 3.25)
project(covey VERSION 0.2.0 LANGUAGES C CXX
        DESCRIPTION "Group communication, and work shared across a cluster")

include(CMakeDependentOption)
option(COVEY_BUILD_WORK "Build covey::work: the store, scheduler and agents" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(COVEY_BUILD_TOOLS "Build the covey tool and the examples"
                       ${PROJECT_IS_TOP_LEVEL} COVEY_BUILD_WORK OFF)
cmake_dependent_option(COVEY_BUILD_TESTS "Build the tests"
                       ${PROJECT_IS_TOP_LEVEL} COVEY_BUILD_TOOLS OFF)
# An interpreter cannot load a library that was built with a sanitizer.
cmake_dependent_option(COVEY_BUILD_PYTHON "Build the Python package"
                       ${PROJECT_IS_TOP_LEVEL} "COVEY_BUILD_WORK;NOT COVEY_SANITIZE" OFF)
option(COVEY_INSTALL "Add Covey to what is installed" ${PROJECT_IS_TOP_LEVEL})
option(COVEY_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
# The name of utfcpp's own CMake target differs between its releases.
find_path(COVEY_UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
add_library(covey_utfcpp INTERFACE)
target_include_directories(covey_utfcpp SYSTEM INTERFACE ${COVEY_UTFCPP_INCLUDE_DIR})
include(tools/cmake/modules.cmake)

add_subdirectory(proto)
covey_add_folders(lib/base lib/config lib/stack lib/protocols lib/protocols/consensus transports
                  lib/discovery lib/channel lib/capi)
if(COVEY_BUILD_WORK)
  covey_add_folders(lib/url)
  add_subdirectory(lib/work)
endif()
include(tools/cmake/libraries.cmake)
if(COVEY_BUILD_PYTHON)
  add_subdirectory(lib/python)
endif()
if(COVEY_BUILD_TOOLS)
  covey_add_folders(tools/covey tools/soak examples)
endif()
if(COVEY_INSTALL)
  include(tools/cmake/install.cmake)
endif()
if(COVEY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
