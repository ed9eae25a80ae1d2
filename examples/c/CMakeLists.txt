# A project of its own: copy this folder, and configure it with -DCMAKE_PREFIX_PATH=<the prefix>.
cmake_minimum_required(VERSION 3.16)
project(c_example LANGUAGES C)

if(NOT TARGET stepscope::stepscope)
  find_package(stepscope REQUIRED)
endif()

add_executable(c_example example.c)
set_target_properties(c_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(c_example PRIVATE stepscope::stepscope)
