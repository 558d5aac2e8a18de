# It stands for a user's program, so of frcnn it links only the installed library.
frcnn_test(frcnn_embedding_tests frcnn_predictor)
