find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp process/*.cpp)
add_executable(frcnn ${sources})
frcnn_configure(frcnn)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS FRCNN_VERSION="${PROJECT_VERSION}")
# CLI11 takes long to optimise. At -O0, this file's copies of std::string's methods would serve the whole process.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(frcnn PRIVATE frcnn_commands frcnn_doctor CLI11::CLI11 frcnn::opencv
                      $<TARGET_NAME_IF_EXISTS:frcnn::mpi>)
