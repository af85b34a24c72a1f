# The libraries that other programs link: covey::group, covey::work and covey::http.

# covey_library(NAME MODULES names [USES libraries] [TARGET name])
#
# Links the objects of the modules into a shared library, so that nothing is compiled twice. Its
# target is covey_NAME, unless TARGET gives another name because a module has that one.
function(covey_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET" "MODULES;USES")
  set(library covey_${name})
  if(arg_TARGET)
    set(library ${arg_TARGET})
  endif()
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${library} SHARED)
  add_library(covey::${name} ALIAS ${library})
  # First on the link line, so that what they export is not taken from a module's archive again.
  target_link_libraries(${library} PUBLIC ${arg_USES})
  # The linker would otherwise drop one that is used only through another, and turn to the archives.
  foreach(used IN LISTS arg_USES)
    target_link_options(${library} PRIVATE
                        "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:${used}>,--pop-state")
  endforeach()
  foreach(module IN LISTS arg_MODULES)
    if(TARGET covey_${module})
      target_sources(${library} PRIVATE $<TARGET_OBJECTS:covey_${module}>)
      target_link_libraries(${library} PRIVATE covey_${module})
    endif()
  endforeach()
  target_include_directories(${library} INTERFACE
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_options(${library} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
  # Helper threads and an exit handler may outlive the last channel, so the code is never unloaded.
  target_link_options(${library} PRIVATE LINKER:-z,nodelete)
  if(NOT COVEY_SANITIZE)
    target_link_options(${library} PRIVATE LINKER:--no-undefined)
  endif()
  # Until 1.0, each minor version may change the binary interface.
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME covey-${name} EXPORT_NAME ${name} LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH $ORIGIN)
endfunction()

covey_library(group MODULES capi channel discovery transports consensus protocols stack config base
                            proto_raft proto_group)
if(TARGET covey_node)
  covey_library(work MODULES node agents scheduler process throttling cluster runtime store
                             jdbc_ping cloud_ping ping_capi proto_work
                USES covey::group)
  covey_library(http MODULES http USES covey::work covey::group TARGET covey_http_library)
endif()
