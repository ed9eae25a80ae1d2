// Random numbers from the Philox 4x32-10 generator. Seeds, counters and bits are used as TensorFlow
// uses them, so a seeded op draws TensorFlow's numbers, run after run.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "base/invalid_argument.h"
#include "graph/nodes.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/families.h"

namespace stepscope::internal::runtime {
namespace {

// Each run sets aside this many of the generator's blocks for each element.
constexpr std::uint64_t kBlocksPerElement = 256;

struct Seeds {
  std::uint64_t key;
  std::uint64_t stream;
};

// The generator's bits, from a block on.
class Bits {
 public:
  Bits(Seeds seeds, std::uint64_t block) : seeds_(seeds), block_(block) {}

  std::uint32_t Next() {
    if (used_ == words_.size()) Refill();
    return words_[used_++];
  }

  std::uint64_t NextWide() {
    const std::uint64_t low = Next();
    return low | (std::uint64_t{Next()} << 32U);
  }

  template <typename T>
  T Uniform() {
    if constexpr (std::is_same_v<T, float>) {
      return std::bit_cast<float>(0x3F80'0000U | (Next() & 0x7F'FFFFU)) - 1;
    } else {
      const std::uint64_t high = 0x3FF0'0000U | (Next() & 0xF'FFFFU);
      return std::bit_cast<double>((high << 32U) | Next()) - 1;
    }
  }

  // By the Box-Muller transform.
  template <typename T>
  std::array<T, 2> NormalPair() {
    const T radius = std::sqrt(-2 * std::log(std::max(Uniform<T>(), static_cast<T>(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * Uniform<T>());
    return {radius * std::sin(angle), radius * std::cos(angle)};
  }

 private:
  static std::uint32_t Low(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
  static std::uint32_t High(std::uint64_t bits) { return Low(bits >> 32U); }

  void Refill() {
    words_ = {Low(block_), High(block_), Low(seeds_.stream), High(seeds_.stream)};
    for (std::uint32_t round = 0; round < 10; ++round) {
      const std::uint64_t first = std::uint64_t{0xD251'1F53} * words_[0];
      const std::uint64_t second = std::uint64_t{0xCD9E'8D57} * words_[2];
      words_ = {High(second) ^ words_[1] ^ (Low(seeds_.key) + (round * 0x9E37'79B9U)), Low(second),
                High(first) ^ words_[3] ^ (High(seeds_.key) + (round * 0xBB67'AE85U)), Low(first)};
    }
    ++block_;
    used_ = 0;
  }

  Seeds seeds_;
  std::uint64_t block_;
  std::array<std::uint32_t, 4> words_{};
  std::size_t used_ = 4;
};

Seeds SeedsOf(const KernelContext& context) {
  const Seeds own{.key = static_cast<std::uint64_t>(context.Attr("seed").AsInt()),
                  .stream = static_cast<std::uint64_t>(context.Attr("seed2").AsInt())};
  if (own.key != 0 || own.stream != 0) return own;
  const Operation& operation = *Invocation::Of(context).operation;
  if (const std::optional<std::int64_t> global = operation.environment().engine->seed()) {
    // Each node gets a stream of its own, whatever the order in which nodes first run.
    std::string identity = fmt::format("{} {}", context.node().name(), operation.device().index);
    for (const auto& [name, value] : context.node().attrs()) graph::AppendKey(value, identity);
    return {.key = static_cast<std::uint64_t>(*global),
            .stream = std::hash<std::string>{}(identity)};
  }
  std::random_device device;
  std::uniform_int_distribution<std::uint64_t> any;
  return {.key = any(device), .stream = any(device)};
}

struct Generator {
  explicit Generator(Seeds chosen) : seeds(chosen) {}

  const Seeds seeds;
  std::atomic<std::uint64_t> next_block{0};
};

// Where a run's numbers start: at its inputs, or after those of the node's earlier runs.
std::pair<Seeds, std::uint64_t> StartOf(KernelContext& context, std::uint64_t elements) {
  if (context.node().op().is_stateful) {
    Generator& generator =
        context.State([&] { return std::make_shared<Generator>(SeedsOf(context)); });
    return {generator.seeds, generator.next_block.fetch_add(elements * kBlocksPerElement)};
  }
  constexpr std::int64_t kPhilox = 1;
  constexpr std::int64_t kAny = 3;
  if (context.Integer(3) != kPhilox && context.Integer(3) != kAny)
    throw Error(ErrorCode::kUnimplemented, "only the Philox generator is supported");
  const auto* const key = static_cast<const std::uint64_t*>(context.input(1).data());
  const auto* const counter = static_cast<const std::uint64_t*>(context.input(2).data());
  return {{.key = key[0], .stream = counter[1]}, counter[0]};
}

// One block of the generator scrambles the seed.
void KeyAndCounter(KernelContext& context) {
  constexpr std::uint64_t kScrambler = 0x0246'1E29'3EC8'F720;
  const Shape seed = context.Integers(0);
  Bits bits({.key = kScrambler, .stream = static_cast<std::uint64_t>(seed[1])}, seed[0]);
  *static_cast<std::uint64_t*>(context.AllocateOutputBytes(0)) = bits.NextWide();
  auto* const counter = static_cast<std::uint64_t*>(context.AllocateOutputBytes(1));
  counter[0] = 0;
  counter[1] = bits.NextWide();
}

// Fills output 0 in groups of 16 bytes. Calls draw(bits, group) for each, with bits that start
// `spacing` blocks after those of the group before.
template <typename T, typename Draw>
void FillGroups(KernelContext& context, std::uint64_t spacing, const Draw& draw) {
  constexpr std::int64_t kGroup = 16 / sizeof(T);
  const std::span<T> out = context.AllocateOutput<T>(0);
  const std::pair<Seeds, std::uint64_t> start = StartOf(context, out.size());
  context.ParallelFor(
      (std::ssize(out) + kGroup - 1) / kGroup, 100, [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t i = first; i < last; ++i) {
          Bits bits(start.first, start.second + (i * spacing));
          std::array<T, kGroup> group{};
          draw(bits, group);
          std::copy_n(group.begin(), std::min(kGroup, std::ssize(out) - (i * kGroup)),
                      &out[i * kGroup]);
        }
      });
}

void Uniform(KernelContext& context) {
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    FillGroups<T>(context, 1, [](Bits& bits, auto& group) {
      for (T& value : group) value = bits.Uniform<T>();
    });
  });
}

void UniformInt(KernelContext& context) {
  graph::IndexTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    using Unsigned = std::make_unsigned_t<T>;
    const T low = *InputData<T>(context, 1);
    const T high = *InputData<T>(context, 2);
    if (low >= high && ElementCount(context.OutputShape(0)) > 0) {
      throw base::InvalidArgument("there is no integer from {} up to {}", low, high);
    }
    FillGroups<T>(context, 1, [&](Bits& bits, auto& group) {
      for (T& value : group) {
        const std::uint64_t drawn = sizeof(T) == 8 ? bits.NextWide() : bits.Next();
        value = low + static_cast<T>(drawn % static_cast<Unsigned>(high - low));
      }
    });
  });
}

template <bool Truncated>
void Normal(KernelContext& context) {
  graph::FloatTypes::Dispatch(ResultType(context), [&]<typename T>(T /*zero*/) {
    const std::uint64_t spacing = Truncated ? kBlocksPerElement * 4 / sizeof(T) : 1;
    FillGroups<T>(context, spacing, [](Bits& bits, auto& group) {
      for (std::size_t filled = 0; filled < group.size();) {
        for (const T value : bits.NormalPair<T>()) {
          if (filled < group.size() && (!Truncated || std::abs(value) < 2)) group[filled++] = value;
        }
      }
    });
  });
}

constexpr BuiltInKernel kRandomKernels[] = {
    For<graph::FloatTypes>("RandomUniform", Uniform, "dtype"),
    For<graph::IndexTypes>("RandomUniformInt", UniformInt, "Tout"),
    For<graph::FloatTypes>("RandomStandardNormal", Normal<false>, "dtype"),
    For<graph::FloatTypes>("TruncatedNormal", Normal<true>, "dtype"),
    For<graph::IndexTypes>("StatelessRandomGetKeyCounter", KeyAndCounter, "Tseed"),
    For<graph::FloatTypes>("StatelessRandomUniformV2", Uniform, "dtype"),
    For<graph::FloatTypes>("StatelessRandomNormalV2", Normal<false>, "dtype"),
};

}  // namespace

std::span<const BuiltInKernel> RandomKernels() { return kRandomKernels; }

}  // namespace stepscope::internal::runtime
