frcnn_library(frcnn_commands SOURCES *.cpp PUBLIC frcnn_export frcnn_infer frcnn_predict)
