find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

covey_module(http USES covey_config covey_node
             LINKS covey_url nlohmann_json::nlohmann_json OpenSSL::SSL PkgConfig::httplib
                   PkgConfig::prometheus Threads::Threads)
# Further optimising of the JSON templates doubles the time to compile, and no request gains.
target_compile_options(covey_http PRIVATE $<$<CONFIG:Release>:-O1>)

# The dashboard's files become string literals.
file(GLOB files CONFIGURE_DEPENDS dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(entries "")
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT dashboard_files.inc CONTENT "@entries@" @ONLY)
target_include_directories(covey_http PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
