find_package(JPEG REQUIRED)
find_package(pugixml REQUIRED)
find_package(simdjson REQUIRED)

frcnn_library(frcnn_data
  SOURCES *.cpp check/*.cpp formats/*.cpp
  PUBLIC frcnn_common frcnn::opencv
  PRIVATE JPEG::JPEG nlohmann_json::nlohmann_json pugixml::pugixml simdjson::simdjson yaml-cpp::yaml-cpp)
