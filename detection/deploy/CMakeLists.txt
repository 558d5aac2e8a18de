find_package(Protobuf REQUIRED)
find_path(FRCNN_ONNX_INCLUDE onnx/onnx_pb.h REQUIRED)
find_library(FRCNN_ONNX_PROTO onnx_proto REQUIRED)

frcnn_library(frcnn_export SOURCES onnx/*.cpp PUBLIC frcnn_io
              PRIVATE frcnn_data "${FRCNN_ONNX_PROTO}" protobuf::libprotobuf)
target_include_directories(frcnn_export SYSTEM PRIVATE "${FRCNN_ONNX_INCLUDE}")
target_compile_definitions(frcnn_export PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
