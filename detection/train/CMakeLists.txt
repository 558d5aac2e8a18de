frcnn_library(frcnn_train SOURCES *.cpp PUBLIC frcnn_model frcnn_eval frcnn_report frcnn_dist)
