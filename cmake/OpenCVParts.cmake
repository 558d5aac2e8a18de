# frcnn::opencv: core and imgproc. Debian ships OpenCV's CMake package only with all of its modules.

find_path(FRCNN_OPENCV_INCLUDE opencv2/core.hpp PATH_SUFFIXES opencv4 REQUIRED)
add_library(frcnn::opencv INTERFACE IMPORTED GLOBAL)
target_include_directories(frcnn::opencv INTERFACE "${FRCNN_OPENCV_INCLUDE}")
foreach(part imgproc core)
  find_library(FRCNN_OPENCV_${part} opencv_${part} REQUIRED)
  target_link_libraries(frcnn::opencv INTERFACE "${FRCNN_OPENCV_${part}}")
endforeach()
