# How a folder of sources becomes an object library, and says what other folders may see of it.

# stepscope_folder(<name> [SOURCES <file>...] [SHARES <header>...] [USES <folder>...]
#                  [LINKS <library>...])
#
# Declares the calling folder, and makes its sources the object library stepscope_<name>_objects.
# A folder's headers come in three tiers:
#
#   public   include/stepscope/*.h, which are installed for users
#   shared   those named in SHARES, which the folders that use this one may include
#   private  all others
#
# A folder may use those in USES, and those that they use. CheckIncludes.cmake enforces this.
function(stepscope_folder name)
  cmake_parse_arguments(ARG "" "" "SOURCES;SHARES;USES;LINKS" ${ARGN})
  set(headers stepscope_${name}_headers)
  add_library(${headers} INTERFACE)
  target_include_directories(${headers} INTERFACE ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${headers} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  foreach(folder IN LISTS ARG_USES)
    target_link_libraries(${headers} INTERFACE stepscope_${folder}_headers)
  endforeach()
  set_property(GLOBAL APPEND_STRING PROPERTY STEPSCOPE_FOLDER_RULES
    "declare_folder(${name} \"${ARG_USES}\" \"${ARG_SHARES}\")\n")

  if(ARG_SOURCES)
    add_library(stepscope_${name}_objects OBJECT)
    target_link_libraries(stepscope_${name}_objects PUBLIC ${headers} ${ARG_LINKS})
    stepscope_sources(stepscope_${name}_objects ${ARG_SOURCES})
  endif()
endfunction()

# stepscope_sources(<target> <file>...)
#
# Adds sources to a target. Those of one directory are compiled as one unit, which parses the
# standard headers and optimises each template once and not once for every file. So two files of a
# directory cannot each have a private name that is the same.
function(stepscope_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${STEPSCOPE_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes `target` fail to build if a file includes a header that its folder may not use. Call it
# after the last stepscope_folder().
function(stepscope_check_includes_before target)
  get_property(rules GLOBAL PROPERTY STEPSCOPE_FOLDER_RULES)
  file(WRITE ${PROJECT_BINARY_DIR}/folder_rules.cmake "${rules}")
  add_custom_target(check_includes
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DRULES=${PROJECT_BINARY_DIR}/folder_rules.cmake
      -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMENT "Checking what each folder includes"
    VERBATIM)
  add_dependencies(${target} check_includes)
endfunction()
