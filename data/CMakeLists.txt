frcnn_library(frcnn_data SOURCES *.cpp PUBLIC frcnn_common frcnn::opencv PRIVATE nlohmann_json::nlohmann_json)
