// A resized side is length x target / side, rounded down. `resized_size` computes that in double, as
// torchvision does, and where the exact result is whole it may come out just below: 800.0 / 49 x 49 gives
// 799. The graph finds those cases from the remainder that the division leaves after the 53 bits of a double.

#include "detection/deploy/onnx/input.h"

namespace frcnn {
namespace {

constexpr int kMostDoublings = 17;

// All values are int64, and none is negative.

// 1 or 0. OpenVINO compares in float, which keeps the sign of a difference but not its last digits.
OnnxValue exceeds(const OnnxValue& a, const OnnxOperand& b) {
  return (a - b).op("Greater", {0}).cast(DType::kI64);
}

// The least power of two that takes `value`, of shape [1], over `limit`, of shape [n].
OnnxValue power_over(const OnnxValue& value, const OnnxValue& limit) {
  Ints powers;
  for (int bit = 0; bit < kMostDoublings; ++bit) powers.push_back(int64_t{1} << bit);
  return (exceeds(limit.unsqueeze(1) / powers, value - 1) * powers).sum(1) + 1;
}

// 1 where the product of double(target) / side and a length, which is exactly `results`, is rounded to less.
OnnxValue falls_short(const OnnxValue& target, const OnnxValue& side, const OnnxValue& results) {
  // The same digits, with a quotient from 1 to under 2.
  const OnnxValue divisor = side * power_over(side, target / 2);
  const OnnxValue dividend = target * power_over(target, divisor - 1);
  OnnxValue rest = dividend - divisor;
  for (const int bits : {8, 8, 8, 8, 8, 8, 4}) {
    rest = rest * (1 << bits);
    rest = rest - rest / divisor * divisor;
  }
  const OnnxValue is_rounded_down = exceeds(divisor, rest * 2);
  // The product then lacks results x rest / dividend x 2^-52, and the doubles below it lie `ceilings` x 2^-53
  // apart.
  const OnnxValue ceilings = power_over(side.graph->ints({1}), results - 1);
  return exceeds(rest * is_rounded_down * 4 * results, dividend * ceilings);
}

}  // namespace

OnnxValue resized_size_of(const OnnxValue& original, const InputOptions& options) {
  const auto number = [&](int value) { return original.graph->ints({value}); };
  const OnnxValue height = original.slice(0, 0, 1), width = original.slice(0, 1, 2);
  const OnnxValue shorter = minimum(height, width), longer = maximum(height, width);
  const OnnxValue is_capped = exceeds(longer * options.short_side, shorter * options.max_side);
  const auto choose = [&](const OnnxValue& usual, const OnnxValue& capped) {
    return usual + is_capped * (capped - usual);
  };
  // To round to the nearest pixel is to round down to half pixels, and then up.
  const int parts = options.rounding == SizeRounding::kNearest ? 2 : 1;
  const OnnxValue target = choose(number(parts * options.short_side), number(parts * options.max_side));
  const OnnxValue side = choose(shorter, longer);
  const OnnxValue products = original * target;
  // OpenVINO divides in float too, so a quotient may be one off.
  const OnnxValue guesses = products / side;
  const OnnxValue rests = products - falls_short(target, side, guesses) - guesses * side;
  const OnnxValue sides = guesses + (exceeds(rests, side - 1) - exceeds(number(0), rests));
  return maximum(parts == 2 ? (sides + 1) / 2 : sides, 1);
}

}  // namespace frcnn
