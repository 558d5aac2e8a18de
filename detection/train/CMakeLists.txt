frcnn_library(frcnn_train SOURCES *.cpp PUBLIC frcnn_infer frcnn_report)
