frcnn_library(frcnn_model SOURCES *.cpp PUBLIC frcnn_kernels frcnn_loader frcnn_config frcnn_io)
