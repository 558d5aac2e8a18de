frcnn_library(frcnn_heads SOURCES *.cpp PUBLIC frcnn_model)
