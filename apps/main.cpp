#include "apps/commands.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to print the error itself can escape.
int main(int argc, char** argv) { return frcnn::run_program({argv + 1, argv + argc}); }
