find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp process/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|mpi)\\.cpp$")
# The Python package's library holds the program too, without MPI.
add_library(frcnn_program OBJECT ${sources})
frcnn_configure(frcnn_program)
# CLI11 takes long to optimise. At -O0, this file's copies of std::string's methods would serve the whole process.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(frcnn_program PUBLIC frcnn_commands frcnn_doctor frcnn::opencv PRIVATE CLI11::CLI11)

add_executable(frcnn main.cpp process/mpi.cpp)
frcnn_configure(frcnn)
target_link_libraries(frcnn PRIVATE frcnn_program $<TARGET_NAME_IF_EXISTS:frcnn::mpi>)
