find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
pkg_check_modules(pango REQUIRED IMPORTED_TARGET pangocairo fontconfig)

add_custom_command(OUTPUT events.pb.cc events.pb.h DEPENDS events.proto
  COMMAND protobuf::protoc --cpp_out=. "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}" events.proto)
add_library(frcnn_events STATIC events.pb.cc)
target_include_directories(frcnn_events SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(frcnn_events PUBLIC protobuf::libprotobuf)

frcnn_library(frcnn_report SOURCES *.cpp PUBLIC frcnn_eval
              PRIVATE frcnn_events OpenSSL::Crypto PkgConfig::pango)
