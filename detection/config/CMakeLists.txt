frcnn_library(frcnn_config SOURCES *.cpp PUBLIC frcnn_common PRIVATE frcnn_data yaml-cpp::yaml-cpp)
