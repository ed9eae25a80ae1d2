# How a folder becomes an object library, and folders become a shared library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  find_program(STEPSCOPE_CCACHE ccache)
  if(STEPSCOPE_CCACHE)
    # With relative paths, the wheel's build and other checkouts find these objects in the cache.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${STEPSCOPE_CCACHE})
  endif()
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion
  $<$<BOOL:${STEPSCOPE_WERROR}>:-Werror>)
if(STEPSCOPE_SANITIZE)
  add_compile_options(-fsanitize=${STEPSCOPE_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STEPSCOPE_SANITIZE})
  file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/common_headers.txt STEPSCOPE_COMMON_HEADERS)
  list(TRANSFORM STEPSCOPE_COMMON_HEADERS REPLACE ".+" "<\\0>")
endif()

# stepscope_folder(<name> SOURCES <file>... [USES <folder>...] [LINKS <library>...])
#
# Makes the calling folder the object library stepscope_<name>_objects. It sees the public headers
# of the folders in USES and of those that they use, and no others.
function(stepscope_folder name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LINKS" ${ARGN})
  set(headers stepscope_${name}_headers)
  add_library(${headers} INTERFACE)
  target_include_directories(${headers} INTERFACE ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${headers} INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
  endif()
  foreach(folder IN LISTS ARG_USES)
    target_link_libraries(${headers} INTERFACE stepscope_${folder}_headers)
  endforeach()

  add_library(stepscope_${name}_objects OBJECT ${ARG_SOURCES})
  target_link_libraries(stepscope_${name}_objects PUBLIC ${headers} ${ARG_LINKS})
  if(STEPSCOPE_SANITIZE)  # clang-tidy, which reads the other builds, cannot use GCC's
    target_precompile_headers(stepscope_${name}_objects PRIVATE ${STEPSCOPE_COMMON_HEADERS})
  endif()
endfunction()

# stepscope_library(<name> FOLDERS <folder>... [NEEDS <library>] DESCRIPTION <text>)
#
# Links folders into the shared library stepscope::<name>, and installs it with their public headers
# and a pkg-config file.
function(stepscope_library name)
  cmake_parse_arguments(ARG "" "NEEDS;DESCRIPTION" "FOLDERS" ${ARGN})
  if(name STREQUAL "stepscope")
    set(target stepscope)
  else()
    set(target stepscope-${name})
  endif()
  add_library(${target} SHARED)
  add_library(stepscope::${name} ALIAS ${target})

  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set(soversion ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    SOVERSION ${soversion}
    INSTALL_RPATH "$ORIGIN"
    LINK_DEPENDS ${exports})
  target_compile_features(${target} INTERFACE cxx_std_17)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)

  foreach(folder IN LISTS ARG_FOLDERS)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:stepscope_${folder}_objects>)
    set(public_headers ${PROJECT_SOURCE_DIR}/${folder}/include)
    if(EXISTS ${public_headers})
      target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${public_headers}>)
      install(DIRECTORY ${public_headers}/ TYPE INCLUDE)
    endif()
  endforeach()

  set(PC_REQUIRES "")
  if(ARG_NEEDS)
    target_link_libraries(${target} PUBLIC stepscope::${ARG_NEEDS})
    get_target_property(PC_REQUIRES stepscope::${ARG_NEEDS} ALIASED_TARGET)
  endif()
  if(SKBUILD)
    # A wheel holds no symbolic links, so there -lstepscope finds a linker script.
    set(link_name NAMELINK_SKIP)
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/lib${target}.so "INPUT(lib${target}.so.${soversion})\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lib${target}.so TYPE LIB)
  endif()
  install(TARGETS ${target} EXPORT stepscope
    LIBRARY ${link_name}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  # Relative to the file itself, so that it is right under any --prefix.
  file(RELATIVE_PATH PC_INCLUDEDIR
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${target}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
