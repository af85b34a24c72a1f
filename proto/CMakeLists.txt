# From version 22 on, only Protobuf's own package names all that it links. Debian 12 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

# Builds FOLDER/*.proto as covey_proto_FOLDER. The headers are included as "FOLDER/name.pb.h".
function(covey_formats folder)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.proto)
  if(NOT files)
    return()
  endif()
  set(out ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  foreach(file IN LISTS files)
    string(REGEX REPLACE "proto$" "pb" stem ${out}/${file})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc --cpp_out=lite:${out} -I ${CMAKE_CURRENT_SOURCE_DIR} ${file}
      DEPENDS ${file})
    list(APPEND sources ${stem}.cc)
  endforeach()
  add_library(covey_proto_${folder} STATIC ${sources})
  target_include_directories(covey_proto_${folder} SYSTEM PUBLIC ${out})
  target_link_libraries(covey_proto_${folder} PUBLIC protobuf::libprotobuf-lite)
endfunction()

covey_formats(group)
covey_formats(raft)
if(COVEY_BUILD_WORK)
  covey_formats(work)
endif()
if(COVEY_BUILD_TOOLS)
  covey_formats(bench)
endif()
