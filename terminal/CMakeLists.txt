stepscope_folder(terminal
  SOURCES columns.cc
  SHARES columns.h
  USES base
  LINKS PkgConfig::UTF8PROC)

# The core library must not need utf8proc, so each library that prints has its own hidden copy.
add_library(stepscope_terminal STATIC)
target_link_libraries(stepscope_terminal PRIVATE stepscope_terminal_objects)
