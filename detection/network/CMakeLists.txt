frcnn_library(frcnn_network SOURCES *.cpp backbones/*.cpp PUBLIC frcnn_common PRIVATE frcnn_data)
