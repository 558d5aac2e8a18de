find_package(simdjson REQUIRED)

frcnn_library(frcnn_eval SOURCES *.cpp PUBLIC frcnn_data PRIVATE simdjson::simdjson)
# A fused multiply-add would move an IoU that lies exactly on a threshold to the other side than pycocotools'.
target_compile_options(frcnn_eval PRIVATE -ffp-contract=off)
