find_package(CURL REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(JPEG REQUIRED)
find_package(pugixml REQUIRED)
find_package(simdjson REQUIRED)
find_package(TIFF REQUIRED)
find_library(FRCNN_EXIF exif REQUIRED)

frcnn_library(frcnn_data
  SOURCES *.cpp check/*.cpp formats/*.cpp
  PUBLIC frcnn_common frcnn::opencv
  PRIVATE CURL::libcurl ICU::uc JPEG::JPEG pugixml::pugixml simdjson::simdjson
          TIFF::TIFF yaml-cpp::yaml-cpp "${FRCNN_EXIF}")

add_executable(frcnn_load_annotations bench/load_annotations.cpp)
frcnn_configure(frcnn_load_annotations)
target_link_libraries(frcnn_load_annotations PRIVATE frcnn_data)
