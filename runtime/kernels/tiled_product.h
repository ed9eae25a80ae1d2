// Matrix products in Eigen's vector packets. Only for numeric.cc, which is built for each
// instruction set.
//
// Eigen's own product repacks both factors, which costs a convolution a quarter of its speed. Here
// a tile of the product stays in registers, and reads the rows of the left factor where they lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <Eigen/Core>

#include "runtime/kernels/numeric.h"
#include "runtime/kernels/vector_maps.h"

namespace stepscope::internal::runtime {

template <typename T>
class TiledProduct {
 public:
  static void Compute(const MatrixProduct<T>& p) {
    if (p.rows == 1 && p.b.transposed && !p.a.transposed) return DotProducts(p);
    const std::int64_t most_depth = std::min(p.depth, kBlock);
    const std::int64_t most_panels = (std::min(p.columns, kBlock) + kWidth - 1) / kWidth;
    Eigen::ArrayX<T> room(most_depth * ((most_panels * kWidth) + kRows));
    for (std::int64_t column = 0; column < p.columns; column += kBlock) {
      for (std::int64_t k = 0; k < p.depth; k += kBlock) {
        ComputeBlock({.rows = p.rows,
                      .depth = std::min(kBlock, p.depth - k),
                      .columns = std::min(kBlock, p.columns - column),
                      .a = From(p.a, 0, k),
                      .b = From(p.b, k, column),
                      .product = From(p.product, 0, column),
                      .accumulate = p.accumulate || k > 0,
                      .finishing = k + kBlock < p.depth ? nullptr : p.finishing},
                     room.data(), room.data() + (most_depth * most_panels * kWidth));
      }
    }
  }

 private:
  using Packet = typename Eigen::internal::packet_traits<T>::type;
  static constexpr std::int64_t kLanes = Eigen::internal::packet_traits<T>::size;

  // A tile takes three quarters of the registers, and a block of the right factor fits the L2
  // cache.
  static constexpr std::int64_t kRows = 6;
  static constexpr std::int64_t kPackets = sizeof(Packet) == 64 ? 4 : 2;
  static constexpr std::int64_t kWidth = kPackets * kLanes;
  static constexpr std::int64_t kBlock = 256;

  template <typename Element>
  static MatrixView<Element> From(MatrixView<Element> matrix, std::int64_t row,
                                  std::int64_t column) {
    matrix.data +=
        matrix.transposed ? (column * matrix.stride) + row : (row * matrix.stride) + column;
    return matrix;
  }

  static void DotProducts(const MatrixProduct<T>& p) {
    using Vector = Eigen::Map<const Eigen::VectorX<T>>;
    for (std::int64_t j = 0; j < p.columns; ++j) {
      const T dot = Vector(p.a.data, p.depth).dot(Vector(From(p.b, 0, j).data, p.depth));
      p.product.data[j] = p.accumulate ? p.product.data[j] + dot : dot;
    }
    FinishRows(p, 0, 1);
  }

  static void FinishRows(const MatrixProduct<T>& p, std::int64_t first, std::int64_t count) {
    if (p.finishing == nullptr || p.finishing->count == 0) return;
    VectorMaps<T>::ApplyFinishing(*p.finishing, From(p.product, first, 0).data, count, p.columns);
  }

  static void TurnSquare(const T* in, std::int64_t in_stride, T* out, std::int64_t out_stride) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"  // a packet's may_alias, which is not needed
    Eigen::internal::PacketBlock<Packet, kLanes> square;
#pragma GCC diagnostic pop
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kLanes; ++i)
      square.packet[i] = Eigen::internal::ploadu<Packet>(in + (i * in_stride));
    Eigen::internal::ptranspose(square);
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kLanes; ++i)
      Eigen::internal::pstoreu(out + (i * out_stride), square.packet[i]);
  }

  // Copies part of a matrix into rows of `width`, with zeros after its columns.
  static MatrixView<const T> Pack(const MatrixView<const T>& matrix, std::int64_t rows,
                                  std::int64_t columns, std::int64_t width, T* room) {
    if (columns < width) std::fill_n(room, rows * width, T{0});
    const std::int64_t down = matrix.transposed ? 1 : matrix.stride;
    const std::int64_t across = matrix.transposed ? matrix.stride : 1;
    const std::int64_t whole_columns = columns / kLanes * kLanes;
    const std::int64_t turned_rows = across == 1 ? 0 : rows / kLanes * kLanes;
    for (std::int64_t j = 0; j < whole_columns; j += kLanes) {
      for (std::int64_t i = 0; i < turned_rows; i += kLanes)
        TurnSquare(matrix.data + (j * across) + i, across, room + (i * width) + j, width);
    }
    for (std::int64_t i = 0; i < rows; ++i) {
      const T* const in = matrix.data + (i * down);
      T* const out = room + (i * width);
      const std::int64_t in_packets = across == 1 || i < turned_rows ? whole_columns : 0;
      for (std::int64_t j = 0; j < in_packets && across == 1; j += kLanes) {
        Eigen::internal::pstoreu(out + j, Eigen::internal::ploadu<Packet>(in + j));
      }
      for (std::int64_t j = in_packets; j < columns; ++j) out[j] = in[j * across];
    }
    return {room, width};
  }

  // Reads the matrix in the order of its memory, and asks for each row ahead of its turn. A layer's
  // weights are used once in a run, so they come from far away.
  static void PackWholePanels(const MatrixView<const T> matrix, std::int64_t rows,
                              std::int64_t columns, T* room) {
    constexpr std::int64_t kRowsAhead = 8;
    for (std::int64_t i = 0; i < rows && columns > 0; ++i) {
      const T* const in = matrix.data + (i * matrix.stride);
      const T* const ahead = matrix.data + (std::min(i + kRowsAhead, rows - 1) * matrix.stride);
      for (std::int64_t j = 0; j < columns; j += kWidth) {
#pragma GCC unroll 4
        for (std::int64_t lane = 0; lane < kWidth; lane += kLanes) {
          __builtin_prefetch(ahead + j + lane);
          Eigen::internal::pstoreu(room + (j * rows) + (i * kWidth) + lane,
                                   Eigen::internal::ploadu<Packet>(in + j + lane));
        }
      }
    }
  }

  static void ComputeBlock(const MatrixProduct<T>& p, T* panel_room, T* row_room) {
    std::array<MatrixView<const T>, kBlock / kWidth> panels{};
    const bool is_read_again = p.rows > kRows && p.b.stride > kWidth;
    const std::int64_t packed = is_read_again && !p.b.transposed ? p.columns / kWidth * kWidth : 0;
    PackWholePanels(p.b, p.depth, packed, panel_room);
    for (std::int64_t j = 0; j < packed; j += kWidth)
      panels[j / kWidth] = {panel_room + (j * p.depth), kWidth};
    for (std::int64_t j = packed; j < p.columns; j += kWidth) {
      const std::int64_t columns = std::min(kWidth, p.columns - j);
      const std::int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
      // Packing pays if the panel is spread out and will be read again.
      const bool in_place = !p.b.transposed && columns == width && !is_read_again;
      panels[j / kWidth] =
          in_place ? From(p.b, 0, j)
                   : Pack(From(p.b, 0, j), p.depth, columns, width, panel_room + (j * p.depth));
    }
    MatrixProduct<T> tile = p;
    for (std::int64_t i = 0; i < p.rows; i += tile.rows) {
      tile.rows = p.rows - i < 3 ? 1 : std::min(kRows, p.rows - i);
      tile.a = From(p.a, i, 0);
      if (p.a.transposed) tile.a = Pack(tile.a, tile.rows, p.depth, p.depth, row_room);
      for (std::int64_t j = 0; j < p.columns; j += kWidth) {
        tile.columns = std::min(kWidth, p.columns - j);
        tile.b = panels[j / kWidth];
        tile.product = From(p.product, i, j);
        tile.rows == 1 ? ComputeTile<1, kPackets>(tile) : ComputeTile<kRows, kPackets>(tile);
      }
      FinishRows(p, i, tile.rows);
    }
  }

  // Neither factor is transposed, and the rows of `b` are whole packets. The loops over the tile
  // must be unrolled for its sums to stay in registers.
  template <std::int64_t Rows, std::int64_t Packets>
  static void ComputeTile(const MatrixProduct<T>& p) {
    using Eigen::internal::ploadu;
    using Eigen::internal::pset1;
    if constexpr (Packets > 1) {
      if (p.columns <= (Packets - 1) * kLanes) return ComputeTile<Rows, Packets - 1>(p);
    }
    const T* a[Rows];
    Packet sums[Rows * Packets];
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < Rows; ++i)
      a[i] = p.a.data + (std::min(i, p.rows - 1) * p.a.stride);
#pragma GCC unroll 32
    for (Packet& sum : sums) sum = pset1<Packet>(0);

    const T* b = p.b.data;
    for (std::int64_t k = 0; k < p.depth; ++k, b += p.b.stride) {
#pragma GCC unroll 32
      for (std::int64_t at = 0; at < Rows * Packets; ++at) {
        sums[at] = Eigen::internal::pmadd(pset1<Packet>(a[at / Packets][k]),
                                          ploadu<Packet>(b + (at % Packets * kLanes)), sums[at]);
      }
    }

    const MatrixProduct<T> tile = p;  // the stores could otherwise change it
    std::array<T, Rows * Packets * kLanes> spare;
    const bool is_whole = tile.rows == Rows && tile.columns == Packets * kLanes;
    const MatrixView<T> to =
        is_whole ? tile.product : MatrixView<T>{spare.data(), Packets * kLanes};
#pragma GCC unroll 32
    for (std::int64_t at = 0; at < Rows * Packets; ++at) {
      T* const out = to.data + (at / Packets * to.stride) + (at % Packets * kLanes);
      Eigen::internal::pstoreu(out, is_whole && tile.accumulate
                                        ? Eigen::internal::padd(sums[at], ploadu<Packet>(out))
                                        : sums[at]);
    }
    if (!is_whole) StorePart(to, tile);
  }

  static void StorePart(const MatrixView<T>& sums, const MatrixProduct<T>& p) {
    for (std::int64_t i = 0; i < p.rows; ++i) {
      const T* const in = From(sums, i, 0).data;
      T* const out = From(p.product, i, 0).data;
      for (std::int64_t j = 0; j < p.columns; ++j) out[j] = p.accumulate ? out[j] + in[j] : in[j];
    }
  }
};

}  // namespace stepscope::internal::runtime
