# Makes the Python package in python/covey of the build folder, where PYTHONPATH can find it.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_path(COVEY_PYBIND11_INCLUDE_DIR pybind11/pybind11.h REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/covey)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python3_add_library(covey_python MODULE WITH_SOABI ${sources})
target_include_directories(covey_python SYSTEM PRIVATE ${COVEY_PYBIND11_INCLUDE_DIR})
target_link_libraries(covey_python PRIVATE covey::http covey::work covey::group)
target_compile_definitions(covey_python PRIVATE COVEY_VERSION="${PROJECT_VERSION}")
covey_warnings(covey_python)
set_target_properties(covey_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                              INSTALL_RPATH $ORIGIN)

file(GLOB modules CONFIGURE_DEPENDS covey/*.py covey/*.pyi covey/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

# What a wheel holds. It has its own copy of the libraries, so it needs no installed Covey.
set(wheel DESTINATION covey COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${modules} ${wheel})
install(TARGETS covey_python covey_group covey_work covey_http_library LIBRARY ${wheel} NAMELINK_SKIP)
