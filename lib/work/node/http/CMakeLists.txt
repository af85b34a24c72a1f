find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_path(COVEY_BEAST_INCLUDE_DIR boost/beast/http/basic_parser.hpp REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

covey_module(http USES covey_config covey_node
             LINKS covey_url nlohmann_json::nlohmann_json OpenSSL::SSL ZLIB::ZLIB
                   PkgConfig::prometheus Threads::Threads)
target_include_directories(covey_http SYSTEM PRIVATE ${COVEY_ASIO_INCLUDE_DIR}
                                                     ${COVEY_BEAST_INCLUDE_DIR})
# Beast 1.81 asserts, wrongly, that the last chunk of an empty body arrives in one piece.
target_compile_definitions(covey_http PRIVATE ASIO_NO_DEPRECATED BOOST_DISABLE_ASSERTS)

# Only the files in server/ use Asio and Beast, so they are compiled apart from those with JSON.
set_target_properties(covey_http PROPERTIES UNITY_BUILD_MODE GROUP)
file(GLOB route_sources *.cpp)
file(GLOB server_sources server/*.cpp)
set_source_files_properties(${route_sources} PROPERTIES UNITY_GROUP routes)
set_source_files_properties(${server_sources} PROPERTIES UNITY_GROUP server)
# Further optimising of the JSON templates doubles the time to compile, and no request gains.
target_compile_options(covey_http PRIVATE $<$<CONFIG:Release>:-O1>)

# The dashboard's files become string literals. They are compiled alone, so that an edit builds quickly.
file(GLOB_RECURSE files CONFIGURE_DEPENDS dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
set(entries "")
foreach(file IN LISTS files)
  cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/dashboard OUTPUT_VARIABLE name)
  file(READ ${file} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT dashboard_files.inc CONTENT "@entries@" @ONLY)
set_source_files_properties(dashboard_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(covey_http PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
