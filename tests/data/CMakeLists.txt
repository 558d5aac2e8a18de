find_package(TIFF REQUIRED)

frcnn_test(frcnn_data_tests frcnn_data TIFF::TIFF "${FRCNN_OPENCV_imgcodecs}")
