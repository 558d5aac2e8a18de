// detect MODEL IMAGE: prints each object's score, box and name.

#include <frcnn/predictor.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: detect MODEL IMAGE\n";
    return 2;
  }
  try {
    const frcnn::Predictor predictor(argv[1]);
    for (const frcnn::Prediction& found : predictor.predict_file(argv[2])) {
      std::cout << found.score << ' ' << found.x1 << ' ' << found.y1 << ' ' << found.x2 << ' ' << found.y2
                << ' ' << found.name << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
