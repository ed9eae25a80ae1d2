# Makes PkgConfig::RE2 a private copy of the system's RE2, whose symbols have another namespace.
#
# libtensorflow_framework exports an RE2 of another version. In a program that links both, the
# loader merges their symbols, and the first match crashes. Distributions' libre2.a is not
# position-independent, so it cannot be linked in and hidden as gRPC is.
#
# The copy is the shared library with the namespace `re2` renamed to `rdS` in its symbols and its
# soname. That name has the same length, so nothing in the file moves. It also has the same GNU
# hash ('e' * 33 + '2' is 'd' * 33 + 'S'), so the loader's table of symbols stays valid.
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)

set(system_re2 ${RE2_LINK_LIBRARIES})
list(FILTER system_re2 INCLUDE REGEX "/libre2\\.so$")
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${system_re2}
  OUTPUT_VARIABLE re2_headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*SONAME +libre2([.a-z0-9]+).*" "librdS\\1" re2_soname "${re2_headers}")

set(private_re2 ${PROJECT_BINARY_DIR}/lib/${re2_soname})
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed "s/3re2/3rdS/g; s/libre2\\.so/librdS.so/g" ${system_re2}
  OUTPUT_FILE ${PROJECT_BINARY_DIR}/renamed_re2 COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${PROJECT_BINARY_DIR}/renamed_re2 ${private_re2} ONLY_IF_DIFFERENT)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${system_re2})

list(TRANSFORM RE2_LINK_LIBRARIES REPLACE ".*/libre2\\.so$" ${private_re2})
set_target_properties(PkgConfig::RE2 PROPERTIES
  INTERFACE_LINK_LIBRARIES "${RE2_LINK_LIBRARIES}"
  INTERFACE_COMPILE_DEFINITIONS re2=rdS)
if(STEPSCOPE_INSTALL)
  install(FILES ${private_re2} TYPE LIB)
endif()
