frcnn_library(frcnn_infer SOURCES *.cpp PUBLIC frcnn_heads frcnn_io frcnn_dist)
