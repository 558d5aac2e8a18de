#pragma once

#include "ops/convolution/lanes.h"

// Winograd's F(4 x 4, 3 x 3): the outputs of a tile are A' [(G g G') * (B' d B)] A, for a filter g of 3 x 3
// and inputs d of 6 x 6. G and A evaluate polynomials at five points and at infinity, and B interpolates.

namespace frcnn::cpu::winograd {

constexpr int kOutputs = 4;  // along a tile's side
constexpr int kSide = 6;
constexpr int kPoints = kSide * kSide;

template <typename T, size_t kRows, size_t kColumns>
using Grid = std::array<std::array<T, kColumns>, kRows>;

// These round less than the usual 0, 1 and 2 do.
constexpr std::array<double, kSide - 1> kNodes{0, 0.625, -0.625, 1.5, -1.5};

// A row for each point, with its powers.
template <size_t kColumns>
constexpr Grid<float, kSide, kColumns> powers(bool divides) {
  Grid<float, kSide, kColumns> matrix{};
  for (size_t row = 0; row < kNodes.size(); ++row) {
    double value = 1;
    for (const double other : kNodes) value /= divides && other != kNodes[row] ? kNodes[row] - other : 1;
    for (float& entry : matrix[row]) entry = static_cast<float>(std::exchange(value, value * kNodes[row]));
  }
  matrix.back().back() = 1;
  return matrix;
}

// A row for each point, with the coefficients of the polynomial whose roots are the other nodes.
constexpr Grid<float, kSide, kSide> interpolants() {
  Grid<float, kSide, kSide> matrix{};
  for (size_t row = 0; row < kSide; ++row) {
    matrix[row][0] = 1;
    for (size_t node = 0; node < kNodes.size(); ++node) {
      if (node == row) continue;
      float lower = 0;
      for (float& entry : matrix[row]) {
        const float own = entry;
        entry = static_cast<float>(std::exchange(lower, own) - kNodes[node] * own);
      }
    }
  }
  return matrix;
}

template <size_t kRows, size_t kColumns>
constexpr Grid<float, kColumns, kRows> transposed(const Grid<float, kRows, kColumns>& matrix) {
  Grid<float, kColumns, kRows> result{};
  for (size_t index = 0; index < kRows * kColumns; ++index)
    result[index % kColumns][index / kColumns] = matrix[index / kColumns][index % kColumns];
  return result;
}

inline constexpr auto kFromInputs = interpolants();            // B'
inline constexpr auto kFromFilters = powers<3>(true);          // G
inline constexpr auto kFromOutputs = powers<kOutputs>(false);  // A
inline constexpr auto kToFilters = transposed(kFromFilters);
inline constexpr auto kToOutputs = transposed(kFromOutputs);

// Row `kRow` of the matrix times the values that `get` gives, with no work for its zeros.
template <const auto& kMatrix, int kRow, typename Get>
auto dot(const Get& get) {
  auto sum = -decltype(get(0)){};  // Adding to a negative zero costs nothing.
  unrolled<kMatrix[0].size()>([&]<int kColumn>(std::integral_constant<int, kColumn>) {
    if constexpr (kMatrix[kRow][kColumn] != 0) sum += kMatrix[kRow][kColumn] * get(kColumn);
  });
  return sum;
}

// M x M', for the square x that `get(row, column)` gives. It calls `put(row, column, value)`.
template <const auto& kMatrix, typename Get, typename Put>
void transform(const Get& get, const Put& put) {
  constexpr int kFrom = kMatrix[0].size(), kTo = kMatrix.size();
  using Floats = decltype(get(0, 0));
  Grid<Floats, kFrom, kTo> half;
  for (int row = 0; row < kFrom; ++row) {
    std::array<Floats, kFrom> values;
    unrolled<kFrom>([&](int column) { values[column] = get(row, column); });
    unrolled<kTo>([&]<int kColumn>(std::integral_constant<int, kColumn>) {
      half[row][kColumn] = dot<kMatrix, kColumn>([&](int column) { return values[column]; });
    });
  }
  for (int column = 0; column < kTo; ++column) {
    std::array<Floats, kFrom> values;
    unrolled<kFrom>([&](int row) { values[row] = half[row][column]; });
    unrolled<kTo>([&]<int kRow>(std::integral_constant<int, kRow>) {
      put(kRow, column, dot<kMatrix, kRow>([&](int row) { return values[row]; }));
    });
  }
}

}  // namespace frcnn::cpu::winograd
