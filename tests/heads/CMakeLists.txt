# The program with one more head. This folder's table.cpp takes the place of the library's.
add_executable(frcnn_with_toy_head corner_head.cpp table.cpp $<TARGET_OBJECTS:frcnn>)
frcnn_configure(frcnn_with_toy_head)
get_target_property(libraries frcnn LINK_LIBRARIES)
list(FILTER libraries INCLUDE REGEX "^frcnn_")
target_link_libraries(frcnn_with_toy_head PRIVATE ${libraries} $<TARGET_NAME_IF_EXISTS:frcnn::mpi>)
add_dependencies(frcnn_with_toy_head frcnn)
