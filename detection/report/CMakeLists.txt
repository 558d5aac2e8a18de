frcnn_library(frcnn_report SOURCES *.cpp PUBLIC frcnn_eval frcnn_data PRIVATE nlohmann_json::nlohmann_json)
