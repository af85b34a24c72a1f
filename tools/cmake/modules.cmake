# How Covey's modules are declared. Flags set here stay inside Covey's own directories.

if(COVEY_SANITIZE)
  add_compile_options(-fsanitize=${COVEY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COVEY_SANITIZE})
endif()

function(covey_add_folders)
  foreach(folder IN LISTS ARGN)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

function(covey_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # g++ 12 reports these inside std::string and std::variant, where there is no fault.
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-maybe-uninitialized)
    if(CMAKE_UNITY_BUILD)
      # Meant for headers; g++ takes every source of a unity build for one.
      target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
    endif()
  else()
    # clang reports one inside libstdc++ 12's stable_sort. The g++ build still finds Covey's own.
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
  if(COVEY_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# covey_module(NAME [USES targets] [LINKS private targets] [EXCLUDE regex])
#
# Builds the sources under the current folder as covey_NAME. Its headers are included as
# "NAME/file.h", and only by targets that use it, which keeps includes running one way.
function(covey_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  set(root ${PROJECT_BINARY_DIR}/modules/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)

  add_library(covey_${name} STATIC ${sources})
  target_include_directories(covey_${name} PUBLIC ${root} ${PROJECT_SOURCE_DIR}/lib/include)
  target_link_libraries(covey_${name} PUBLIC fmt::fmt ${arg_USES} PRIVATE ${arg_LINKS})
  covey_warnings(covey_${name})
endfunction()
