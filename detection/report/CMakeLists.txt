frcnn_library(frcnn_report SOURCES *.cpp PUBLIC frcnn_eval PRIVATE nlohmann_json::nlohmann_json)
