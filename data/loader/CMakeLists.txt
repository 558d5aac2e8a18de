frcnn_library(frcnn_loader SOURCES *.cpp PUBLIC frcnn_data)
