# How folders become a library, and how a library is installed.

# stepscope_library(<name> FOLDERS <folder>... [NEEDS <library>] DESCRIPTION <text>)
#
# Links folders into the library stepscope::<name>.
function(stepscope_library name)
  cmake_parse_arguments(ARG "" "NEEDS;DESCRIPTION" "FOLDERS" ${ARGN})
  if(name STREQUAL "stepscope")
    set(target stepscope)
  else()
    set(target stepscope-${name})
  endif()

  if(STEPSCOPE_STATIC)
    add_library(${target} STATIC)
    # Nothing calls the code that starts a flight recorder from the environment, so a linker that
    # took only what is called would leave it out.
    target_link_options(${target} INTERFACE
      LINKER:--whole-archive,$<TARGET_FILE:${target}>,--no-whole-archive)
  else()
    add_library(${target} SHARED)
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    set_target_properties(${target} PROPERTIES
      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
      LINK_DEPENDS ${exports})
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
  endif()
  add_library(stepscope::${name} ALIAS ${target})
  target_compile_features(${target} INTERFACE cxx_std_17)
  if(ARG_NEEDS)
    target_link_libraries(${target} PUBLIC stepscope::${ARG_NEEDS})
  endif()

  set(public_headers "")
  foreach(folder IN LISTS ARG_FOLDERS)
    target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:stepscope_${folder}_objects>)
    set(directory ${PROJECT_SOURCE_DIR}/${folder}/include/)
    if(EXISTS ${directory})
      target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${directory}>)
      list(APPEND public_headers ${directory})
    endif()
  endforeach()

  if(STEPSCOPE_INSTALL)
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH "$ORIGIN")
    install(DIRECTORY ${public_headers} TYPE INCLUDE)
    stepscope_install_library(${target} "${ARG_NEEDS}" "${ARG_DESCRIPTION}")
  endif()
endfunction()

# Installs a shared library, with a pkg-config file.
function(stepscope_install_library target needs description)
  if(SKBUILD)
    # A wheel holds no symbolic links, so there -lstepscope finds a linker script.
    set(link_name NAMELINK_SKIP)
    get_target_property(soversion ${target} SOVERSION)
    file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/lib${target}.so "INPUT(lib${target}.so.${soversion})\n")
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lib${target}.so TYPE LIB)
  endif()
  install(TARGETS ${target} EXPORT stepscope
    LIBRARY ${link_name}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  set(PC_REQUIRES "")
  if(needs)
    get_target_property(PC_REQUIRES stepscope::${needs} ALIASED_TARGET)
  endif()
  # The path is relative to the file itself, so that it is right under any --prefix.
  file(RELATIVE_PATH PC_INCLUDEDIR
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${target}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
