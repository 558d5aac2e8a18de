# The program and the C interface in one library, so that the wheel holds the kernels once.
add_library(frcnn_python MODULE c_api.cpp ${PROJECT_SOURCE_DIR}/apps/process/mpi.cpp)
frcnn_configure(frcnn_python)
target_link_libraries(frcnn_python PRIVATE frcnn_program)
target_link_options(frcnn_python PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(frcnn_python PROPERTIES LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
                                              SKIP_BUILD_RPATH ON)

add_executable(frcnn_launcher launcher.cpp)
frcnn_configure(frcnn_launcher)
target_link_libraries(frcnn_launcher PRIVATE ${CMAKE_DL_LIBS})
