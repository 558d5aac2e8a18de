# The shipped configs are compiled in, so that the program finds them wherever it is installed.
file(GLOB shipped CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/configs/*.yaml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shipped})
set(rows "")
foreach(file IN LISTS shipped)
  get_filename_component(name "${file}" NAME_WE)
  file(READ "${file}" text)
  string(APPEND rows "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
file(CONFIGURE OUTPUT shipped_configs.inc CONTENT "@rows@" @ONLY)

frcnn_library(frcnn_config SOURCES *.cpp PUBLIC frcnn_network yaml-cpp::yaml-cpp PRIVATE frcnn_data)
target_include_directories(frcnn_config PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
