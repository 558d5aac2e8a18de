#pragma once

#include "ops/convolution/lanes.h"

// Winograd's F(m x n, 3 x 3) (Lavin and Gray, 2016): the outputs of a tile are A' [(G g G') * (B' d B)] A,
// for a filter g and (m + 2) x (n + 2) inputs d. Along a side of m outputs, G and A evaluate polynomials at m
// + 1 nodes and at infinity, and B interpolates.

namespace frcnn::cpu::winograd {

template <typename T, size_t kRows, size_t kColumns>
using Grid = std::array<std::array<T, kColumns>, kRows>;

// A row for each point, with its powers.
template <size_t kColumns, size_t kSide>
constexpr Grid<float, kSide, kColumns> powers(const std::array<double, kSide - 1>& nodes, bool divides) {
  Grid<float, kSide, kColumns> matrix{};
  for (size_t row = 0; row < nodes.size(); ++row) {
    double value = 1;
    for (const double other : nodes) value /= divides && other != nodes[row] ? nodes[row] - other : 1;
    for (float& entry : matrix[row]) entry = static_cast<float>(std::exchange(value, value * nodes[row]));
  }
  matrix.back().back() = 1;
  return matrix;
}

// A row for each point, with the coefficients of the polynomial whose roots are the other nodes.
template <size_t kSide>
constexpr Grid<float, kSide, kSide> interpolants(const std::array<double, kSide - 1>& nodes) {
  Grid<float, kSide, kSide> matrix{};
  for (size_t row = 0; row < kSide; ++row) {
    matrix[row][0] = 1;
    for (size_t node = 0; node < nodes.size(); ++node) {
      if (node == row) continue;
      float lower = 0;
      for (float& entry : matrix[row]) {
        const float own = entry;
        entry = static_cast<float>(std::exchange(lower, own) - nodes[node] * own);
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

// One direction of a tile.
template <const auto& kNodes>
struct Axis {
  static constexpr int kPoints = kNodes.size() + 1;
  static constexpr int kOutputs = kPoints - 2;

  static constexpr auto kFromInputs = interpolants<kPoints>(kNodes);              // B'
  static constexpr auto kFromFilters = powers<3, kPoints>(kNodes, true);          // G
  static constexpr auto kFromOutputs = powers<kOutputs, kPoints>(kNodes, false);  // A
  static constexpr auto kToFilters = transposed(kFromFilters);
  static constexpr auto kToOutputs = transposed(kFromOutputs);
};

template <const auto& kDownNodes, const auto& kAcrossNodes>
struct Scheme {
  using Down = Axis<kDownNodes>;
  using Across = Axis<kAcrossNodes>;
  static constexpr int kPoints = Down::kPoints * Across::kPoints;
};

// Zero comes first, and then pairs of opposite nodes. The five round less than the usual 0, 1 and 2 do.
inline constexpr std::array kFiveNodes{0.0, 0.625, -0.625, 1.5, -1.5};
inline constexpr std::array kSevenNodes{0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0};

using F4x4 = Scheme<kFiveNodes, kFiveNodes>;
// A ninth fewer products, for about twice the rounding error.
using F6x4 = Scheme<kSevenNodes, kFiveNodes>;
// A fifth fewer products, for errors above 1e-5 of the largest output, which only bf16 hides.
using F6x6 = Scheme<kSevenNodes, kSevenNodes>;

// Row `kRow` of the matrix times the values that `get` gives, with no work for its zeros. It takes every
// `kStep`th column from `kFirst` on. The last comes first, since its factor is often 1.
template <const auto& kMatrix, int kRow, int kFirst = 0, int kStep = 1, typename Get>
auto dot(const Get& get) {
  auto sum = -decltype(get(0)){};  // Adding to a negative zero costs nothing.
  unrolled<kMatrix[0].size()>([&]<int kIndex>(std::integral_constant<int, kIndex>) {
    constexpr int kColumn = kMatrix[0].size() - 1 - kIndex;
    if constexpr (kColumn % kStep == kFirst && kMatrix[kRow][kColumn] != 0)
      sum += kMatrix[kRow][kColumn] * get(kColumn);
  });
  return sum;
}

// The matrix times `values`; it calls `put(row, value)`. The points of two opposite nodes differ only in the
// sign of their odd powers, so they share their sums.
template <const auto& kMatrix, typename Values, typename Put>
void multiply(const Values& values, const Put& put) {
  constexpr int kFrom = kMatrix[0].size(), kTo = kMatrix.size();
  if constexpr (kTo >= kFrom) {
    const auto get = [&](int column) { return values[column]; };
    put(0, dot<kMatrix, 0>(get));
    unrolled<kTo / 2 - 1>([&]<int kPair>(std::integral_constant<int, kPair>) {
      constexpr int kRow = 2 * kPair + 1;
      const auto even = dot<kMatrix, kRow, 0, 2>(get), odd = dot<kMatrix, kRow, 1, 2>(get);
      put(kRow, even + odd);
      put(kRow + 1, even - odd);
    });
    put(kTo - 1, dot<kMatrix, kTo - 1>(get));
  } else {
    unrolled<kTo>([&]<int kRow>(std::integral_constant<int, kRow>) {
      const auto of_pair = [&](int column) {
        if (column == kFrom - 1) return values[column];
        return kRow % 2 == 0 ? values[column] + values[column + 1] : values[column] - values[column + 1];
      };
      const auto sum = dot<kMatrix, kRow, 1, 2>(of_pair);
      put(kRow, kRow == 0 ? sum + kMatrix[0][0] * values[0] : sum);
    });
  }
}

// `kDown` x `kAcross`', for the matrix x that `get(row, column)` gives. It calls `put(row, column, value)`.
template <const auto& kDown, const auto& kAcross, typename Get, typename Put>
void transform(const Get& get, const Put& put) {
  constexpr int kRows = kDown[0].size(), kColumns = kAcross[0].size(), kNewColumns = kAcross.size();
  using Floats = decltype(get(0, 0));
  Grid<Floats, kRows, kNewColumns> half;
  for (int row = 0; row < kRows; ++row) {
    std::array<Floats, kColumns> values;
    unrolled<kColumns>([&](int column) { values[column] = get(row, column); });
    multiply<kAcross>(values, [&](int column, Floats value) { half[row][column] = value; });
  }
  for (int column = 0; column < kNewColumns; ++column) {
    std::array<Floats, kRows> values;
    unrolled<kRows>([&](int row) { values[row] = half[row][column]; });
    multiply<kDown>(values, [&](int row, Floats value) { put(row, column, value); });
  }
}

}  // namespace frcnn::cpu::winograd
