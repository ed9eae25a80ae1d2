# utfcpp is header-only, and its CMake package names its target differently in versions 3 and 4.
find_path(UTFCPP_INCLUDE_DIR utf8/checked.h PATH_SUFFIXES utf8cpp)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Utfcpp REQUIRED_VARS UTFCPP_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "On Debian and Ubuntu, install libutfcpp-dev.")

if(Utfcpp_FOUND AND NOT TARGET Utfcpp::Utfcpp)
  add_library(Utfcpp::Utfcpp INTERFACE IMPORTED)
  target_include_directories(Utfcpp::Utfcpp INTERFACE ${UTFCPP_INCLUDE_DIR})
endif()
