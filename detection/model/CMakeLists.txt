frcnn_library(frcnn_model SOURCES *.cpp plans/*.cpp PUBLIC frcnn_device frcnn_loader frcnn_network)
