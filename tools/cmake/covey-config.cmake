# find_package(covey [COMPONENTS group work http]) gives covey::group and, if they were built,
# covey::work and covey::http.
include("${CMAKE_CURRENT_LIST_DIR}/covey-targets.cmake")

foreach(covey_component IN LISTS covey_FIND_COMPONENTS)
  if(TARGET covey::${covey_component})
    set(covey_${covey_component}_FOUND TRUE)
  elseif(covey_FIND_REQUIRED_${covey_component})
    set(covey_FOUND FALSE)
    set(covey_NOT_FOUND_MESSAGE "this copy of Covey has no covey::${covey_component}")
  endif()
endforeach()
