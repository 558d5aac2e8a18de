frcnn_library(frcnn_doctor SOURCES *.cpp PUBLIC frcnn_train)
string(JOIN " " architectures ${CMAKE_CUDA_ARCHITECTURES})
set_source_files_properties(system.cpp PROPERTIES COMPILE_DEFINITIONS
  "FRCNN_VERSION=\"${PROJECT_VERSION}\";FRCNN_ARCHITECTURES=\"${architectures}\"")
