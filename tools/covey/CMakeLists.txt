find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(covey_tool ${sources})
set_target_properties(covey_tool PROPERTIES OUTPUT_NAME covey)
target_include_directories(covey_tool PRIVATE .)
target_compile_definitions(covey_tool PRIVATE COVEY_VERSION="${PROJECT_VERSION}")
foreach(module http simulated_work node agents scheduler process throttling cluster runtime store
               jdbc_ping cloud_ping channel discovery
               transports simulated consensus protocols stack config url base)
  target_link_libraries(covey_tool PRIVATE $<TARGET_NAME_IF_EXISTS:covey_${module}>)
endforeach()
target_link_libraries(covey_tool PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog
                                         PkgConfig::curl PkgConfig::nghttp2 covey_proto_bench covey_proto_group covey_utfcpp
                                         Threads::Threads)
covey_warnings(covey_tool)

# Optimising CLI11 takes a minute and gains nothing.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
