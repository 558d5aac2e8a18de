# libfrcnn.so, which an install's users know as frcnn::frcnn.
add_library(frcnn_predictor SHARED predictor.cpp training.cpp)
frcnn_configure(frcnn_predictor)
target_include_directories(frcnn_predictor PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(frcnn_predictor INTERFACE cxx_std_17)
target_link_libraries(frcnn_predictor PRIVATE frcnn_commands frcnn_doctor)
target_link_options(frcnn_predictor PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(frcnn_predictor PROPERTIES
  OUTPUT_NAME frcnn EXPORT_NAME frcnn SOVERSION "${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
