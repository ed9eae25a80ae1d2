# The page's sources become strings in the library. A change to one configures the build again.
function(stepscope_read_sources variable)
  set(all "")
  foreach(source IN LISTS ARGN)
    file(READ ${source} text)
    string(APPEND all "${text}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

stepscope_read_sources(html page.html)
stepscope_read_sources(style page.css)
stepscope_read_sources(script
  elements.js table.js chart.js steps.js flame.js trace_page.js diff_page.js main.js)
configure_file(sources.cc.in sources.cc @ONLY)

target_sources(stepscope_analysis_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/sources.cc)
