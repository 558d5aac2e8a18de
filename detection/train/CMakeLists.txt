frcnn_library(frcnn_train SOURCES *.cpp PUBLIC frcnn_infer_splits frcnn_report)
