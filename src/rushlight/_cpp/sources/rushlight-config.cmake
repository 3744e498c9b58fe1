# Gives the target rushlight::rushlight and, for each model in this folder, rushlight::NAME.
include(CMakeFindDependencyMacro)
find_dependency(Threads)

file(GLOB rushlight_objects "${CMAKE_CURRENT_LIST_DIR}/*.o")
foreach(rushlight_object IN LISTS rushlight_objects)
  get_filename_component(rushlight_name "${rushlight_object}" NAME_WE)
  if(NOT TARGET rushlight::${rushlight_name})
    add_library(rushlight::${rushlight_name} INTERFACE IMPORTED)
    set_target_properties(rushlight::${rushlight_name} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}"
      INTERFACE_COMPILE_FEATURES cxx_std_17
      INTERFACE_LINK_LIBRARIES "${rushlight_object};Threads::Threads")
    if(NOT rushlight_name STREQUAL "rushlight")
      target_link_libraries(rushlight::${rushlight_name} INTERFACE rushlight::rushlight)
    endif()
  endif()
endforeach()
