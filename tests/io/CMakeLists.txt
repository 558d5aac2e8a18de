frcnn_test(frcnn_io_tests frcnn_io)
