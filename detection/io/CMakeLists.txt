find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
# Debian's CMake package for libzip demands its command-line tools too.
find_path(FRCNN_ZIP_INCLUDE zip.h REQUIRED)
find_library(FRCNN_ZIP zip REQUIRED)

frcnn_library(frcnn_io SOURCES *.cpp PUBLIC frcnn_config
              PRIVATE frcnn_data frcnn_heads CURL::libcurl OpenSSL::Crypto "${FRCNN_ZIP}")
target_include_directories(frcnn_io SYSTEM PRIVATE "${FRCNN_ZIP_INCLUDE}")
