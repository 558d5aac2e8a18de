find_package(CURL REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(JPEG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PNG REQUIRED)
find_package(pugixml REQUIRED)
find_package(simdjson REQUIRED)
find_package(TIFF REQUIRED)
find_library(FRCNN_EXIF exif REQUIRED)
find_library(FRCNN_WEBP webp REQUIRED)

frcnn_library(frcnn_data
  SOURCES files/*.cpp dataset/*.cpp images/*.cpp formats/*.cpp check/*.cpp
          formats/syntax/*.cpp formats/support/*.cpp formats/readers/*.cpp formats/writers/*.cpp
  PUBLIC frcnn_common frcnn::opencv
  PRIVATE CURL::libcurl ICU::uc JPEG::JPEG OpenSSL::Crypto PNG::PNG pugixml::pugixml simdjson::simdjson
          TIFF::TIFF yaml-cpp::yaml-cpp "${FRCNN_EXIF}" "${FRCNN_WEBP}" ${CMAKE_DL_LIBS})

# libheif brings its codecs, so it is loaded only for HEIC or AVIF.
pkg_check_modules(heif REQUIRED IMPORTED_TARGET libheif)
add_library(frcnn_heif MODULE images/heif/decoder.cpp)
frcnn_configure(frcnn_heif)
target_link_libraries(frcnn_heif PRIVATE fmt::fmt frcnn::opencv PkgConfig::heif)
add_dependencies(frcnn_data frcnn_heif)

# libcsv cuts tables into cells. conda-forge lacks it, and has GDAL's reader instead.
find_library(FRCNN_CSV csv)
if(FRCNN_CSV)
  target_sources(frcnn_data PRIVATE formats/readers/csv_cells/libcsv.cpp)
  target_link_libraries(frcnn_data PRIVATE "${FRCNN_CSV}")
else()
  find_package(GDAL 3.6 CONFIG)
  if(NOT GDAL_FOUND)
    message(FATAL_ERROR "Neither libcsv nor GDAL was found; run tools/setup.sh")
  endif()
  target_sources(frcnn_data PRIVATE formats/readers/csv_cells/gdal.cpp)
  target_link_libraries(frcnn_data PRIVATE GDAL::GDAL)
endif()

add_executable(frcnn_load_annotations bench/load_annotations.cpp)
frcnn_configure(frcnn_load_annotations)
target_link_libraries(frcnn_load_annotations PRIVATE frcnn_data)
