frcnn_library(frcnn_predict SOURCES *.cpp PUBLIC frcnn_infer frcnn_report frcnn_video)
